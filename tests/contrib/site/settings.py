import json
import os

import perdure

SECRET_KEY = "for tests"
USE_TZ = True
INSTALLED_APPS = ["perdure.contrib.django", "jobs"]
DATABASES = {"default": json.loads(os.environ["DATABASE"])}
TASKS = {
    "default": {
        "BACKEND": "perdure.contrib.django.Backend",
        "QUEUES": ["default", "mail", "ordered"],
        "OPTIONS": {
            "tasks": {
                "jobs.tasks.hang": {"start_to_close": 0.1},
                "jobs.tasks.flaky": {
                    "retry": perdure.Retry(initial=0.01, non_retryable=[LookupError]),
                    "limit": perdure.Limit(concurrent=1, key=lambda failures: failures),
                },
            }
        },
    }
}
