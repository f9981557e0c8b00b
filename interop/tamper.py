import grpc


class Tamper(grpc.aio.UnaryUnaryClientInterceptor):
    """Makes a server seem to ignore one field of one request."""

    def __init__(self, request_type, field):
        self._request_type, self._field = request_type, field

    async def intercept_unary_unary(self, continuation, client_call_details, request):
        if isinstance(request, self._request_type):
            request.ClearField(self._field)
        return await continuation(client_call_details, request)
