"""A Django site. Its web processes start work, and `perdure worker` runs it.

export DJANGO_SETTINGS_MODULE=shop.settings
python warehouse.py &
python -m django migrate --run-syncdb
gunicorn --workers 4 --preload 'django.core.wsgi:get_wsgi_application()' &
perdure worker shop.jobs:setup &
curl -X PUT localhost:8000/orders/7 --json '{"item": "kettle"}'
curl localhost:8000/orders/7
"""
