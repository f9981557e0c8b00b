import json

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404
from django.urls import path

import perdure
from shop.jobs import Warehouse
from shop.models import Order

client = perdure.connect_sync()  # each process opens it at its first call


def order(request: HttpRequest, number: int) -> HttpResponse:
    if request.method != "PUT":
        return JsonResponse({"parcel": get_object_or_404(Order, pk=number).parcel})
    Order.objects.get_or_create(pk=number, defaults={"item": json.loads(request.body)["item"]})
    # The row is committed by now. A repeat of the request finds the same row and the same run.
    client.start(Warehouse.ship.options(id=f"order-{number}", if_exists="reuse"), number)
    return HttpResponse(status=202)


urlpatterns = [path("orders/<int:number>", order)]
