package main

import (
	"context"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
)

const deployment = "go-shop"

// Starts a worker whose workflow gives the name of its build, and makes that build current.
func deploy(ctx context.Context, server client.Client, build string) worker.Worker {
	running := worker.New(server, deployment, worker.Options{
		DeploymentOptions: worker.DeploymentOptions{
			UseVersioning:             true,
			Version:                   worker.WorkerDeploymentVersion{DeploymentName: deployment, BuildID: build},
			DefaultVersioningBehavior: workflow.VersioningBehaviorPinned,
		},
	})
	running.RegisterWorkflowWithOptions(func(ctx workflow.Context) (string, error) {
		err := workflow.SetQueryHandler(ctx, "build", func() (string, error) { return build, nil })
		workflow.GetSignalChannel(ctx, "go").Receive(ctx, nil)
		return build, err
	}, workflow.RegisterOptions{Name: "Which"})
	must(running.Start())
	handle := server.WorkerDeploymentClient().GetHandle(deployment)
	for {
		// It is refused until the worker's first poll has arrived.
		options := client.WorkerDeploymentSetCurrentVersionOptions{BuildID: build}
		if _, err := handle.SetCurrentVersion(ctx, options); err == nil {
			return running
		}
		time.Sleep(50 * time.Millisecond)
	}
}

func checkPinning(ctx context.Context, server client.Client) {
	runs := map[string]client.WorkflowRun{}
	for _, build := range []string{"1", "2"} {
		defer deploy(ctx, server, build).Stop()
		options := client.StartWorkflowOptions{TaskQueue: deployment}
		run, err := server.ExecuteWorkflow(ctx, options, "Which")
		must(err)
		_, err = server.QueryWorkflow(ctx, run.GetID(), "", "build")
		must(err)
		runs[build] = run
	}
	for build, run := range runs {
		var finisher string
		must(server.SignalWorkflow(ctx, run.GetID(), "", "go", nil))
		must(run.Get(ctx, &finisher))
		expect(build, finisher)
	}
}
