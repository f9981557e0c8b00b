"""Schedules: which times a spec means, and what is started when they come."""
