from django.apps import AppConfig


class PerdureConfig(AppConfig):  # type: ignore[misc]
    name = "perdure.contrib.django"
    label = "perdure"
