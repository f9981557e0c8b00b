from django.db import models


class Order(models.Model):  # type: ignore[misc]
    item = models.TextField()
    parcel = models.TextField(null=True)
