"""One module for each command or group: its options and its help.

A command imports what does its work only when it runs, so that help is quick.
"""
