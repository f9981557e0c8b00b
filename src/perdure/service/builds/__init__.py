"""Methods for deploying: builds, and Temporal's Worker Deployments, whose versions are builds.

`choices` has what operators see and choose of native builds, and `trials` how a native worker tries
a run. `deployments` and `deployment_views` are Temporal's methods, on the same records and rules.
"""
