package main

import (
	"context"
	"errors"

	"github.com/nexus-rpc/sdk-go/nexus"
	nexuspb "go.temporal.io/api/nexus/v1"
	"go.temporal.io/api/operatorservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/temporalnexus"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
)

const billing = "go-billing"

var quote = nexus.NewSyncOperation("quote",
	func(_ context.Context, items int, _ nexus.StartOperationOptions) (int, error) {
		return items * 100, nil
	})

var charge = temporalnexus.NewWorkflowRunOperation("charge", Charge,
	func(_ context.Context, _ int, asked nexus.StartOperationOptions) (client.StartWorkflowOptions, error) {
		return client.StartWorkflowOptions{ID: asked.RequestID}, nil
	})

// It waits for ever to charge nothing.
func Charge(ctx workflow.Context, cents int) (int, error) {
	if cents < 0 {
		return 0, temporal.NewApplicationError("no refunds", "Declined")
	}
	return cents, workflow.Await(ctx, func() bool { return cents > 0 })
}

func Checkout(ctx workflow.Context) ([]any, error) {
	cards := workflow.NewNexusClient(billing, "cards")
	var options workflow.NexusOperationOptions
	var price, paid int
	must(cards.ExecuteOperation(ctx, quote, 3, options).Get(ctx, &price))
	must(cards.ExecuteOperation(ctx, charge, price, options).Get(ctx, &paid))

	var declined *temporal.ApplicationError
	errors.As(cards.ExecuteOperation(ctx, charge, -1, options).Get(ctx, nil), &declined)

	scope, cancel := workflow.WithCancel(ctx)
	endless := cards.ExecuteOperation(scope, charge, 0, options)
	must(endless.GetNexusOperationExecution().Get(ctx, nil))
	cancel()
	return []any{paid, declined.Type(), temporal.IsCanceledError(endless.Get(ctx, nil))}, nil
}

func checkNexus(ctx context.Context, server client.Client) {
	target := &nexuspb.EndpointTarget_Worker{Namespace: "default", TaskQueue: billing}
	_, err := server.OperatorService().CreateNexusEndpoint(ctx, &operatorservice.CreateNexusEndpointRequest{
		Spec: &nexuspb.EndpointSpec{
			Name:   billing,
			Target: &nexuspb.EndpointTarget{Variant: &nexuspb.EndpointTarget_Worker_{Worker: target}},
		},
	})
	must(err)
	service := nexus.NewService("cards")
	must(service.Register(quote, charge))
	running := worker.New(server, billing, worker.Options{WorkflowPanicPolicy: worker.FailWorkflow})
	running.RegisterNexusService(service)
	running.RegisterWorkflow(Charge)
	running.RegisterWorkflow(Checkout)
	must(running.Start())
	defer running.Stop()

	run, err := server.ExecuteWorkflow(ctx, client.StartWorkflowOptions{TaskQueue: billing}, Checkout)
	must(err)
	var got []any
	must(run.Get(ctx, &got))
	expect([]any{300.0, "Declined", true}, got)
}
