"""`temporal worker deployment`, and the options and pauses of a workflow."""


def test_a_deployment_is_ramped_promoted_and_described(cli):
    name, queue = cli.name, {"name": cli.name}
    cli.text(f"workflow start -t {name} --type order -w {name}")
    for build in "12":
        about = f"--deployment-name {name} --build-id {build} --allow-no-pollers --yes"
        cli.text(f"worker deployment set-current-version {about} --ignore-missing-task-queues")
    mode = {"worker_versioning_mode": "WORKER_VERSIONING_MODE_VERSIONED"}
    options = {"deployment_name": name, "build_id": "2", **mode}
    assert cli.call(
        "PollWorkflowTaskQueue", task_queue=queue, deployment_options=options
    ).task_token

    old = f"--deployment-name {name} --build-id 1"
    ramp = "--percentage 5 --yes --ignore-missing-task-queues"
    cli.text(f"worker deployment set-ramping-version {old} {ramp}")
    cli.text(f"worker deployment update-version-metadata {old} --metadata commit=7")
    routing = cli.json(f"worker deployment describe --name {name}")["routingConfig"]
    assert (routing["currentVersionBuildID"], routing["rampingVersionPercentage"]) == ("2", 5)
    assert "commit" in cli.text(f"worker deployment describe-version {old}")
    assert name in cli.text("worker deployment list")

    pin = f"--versioning-override-deployment-name {name} --versioning-override-build-id 2"
    cli.text(f"workflow update-options -w {name} --versioning-override-behavior pinned {pin}")
    assert "Pinned" in cli.text(f"workflow describe -w {name}")
    cli.text(f"worker deployment set-ramping-version --deployment-name {name} --delete -y")
    cli.text(f"worker deployment delete-version {old}")


def test_a_workflow_is_paused(cli):
    cli.text(f"workflow start -t {cli.name} --type order -w {cli.name}")
    for verb, status in (("pause", "PAUSED"), ("unpause", "RUNNING")):
        cli.text(f"workflow {verb} -w {cli.name}")
        info = cli.json(f"workflow describe -w {cli.name}")["workflowExecutionInfo"]
        assert info["status"].endswith(status)
