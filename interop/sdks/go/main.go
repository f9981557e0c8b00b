// Runs an order on the server at the given address, and checks all that comes back.
package main

import (
	"context"
	"fmt"
	"os"
	"reflect"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
)

const name = "go-order"

func main() {
	ctx := context.Background()
	server, err := client.Dial(client.Options{HostPort: os.Args[1]})
	must(err)
	defer server.Close()
	running := worker.New(server, name, worker.Options{
		WorkflowPanicPolicy:      worker.FailWorkflow,
		DeadlockDetectionTimeout: time.Minute,
	})
	running.RegisterWorkflow(Order)
	running.RegisterWorkflow(Receipt)
	running.RegisterActivity(CopyRows)
	running.RegisterActivity(Refuse)
	must(running.Start())
	defer running.Stop()

	add := func(more int) string {
		update, err := server.UpdateWorkflow(ctx, client.UpdateWorkflowOptions{
			WorkflowID:   name,
			UpdateName:   "add",
			Args:         []any{more},
			WaitForStage: client.WorkflowUpdateStageCompleted,
		})
		must(err)
		var total int
		if err := update.Get(ctx, &total); err != nil {
			return err.Error()
		}
		return fmt.Sprint(total)
	}
	quantity := func() (total int) {
		answer, err := server.QueryWorkflow(ctx, name, "", "quantity")
		must(err)
		must(answer.Get(&total))
		return total
	}

	options := client.StartWorkflowOptions{ID: name, TaskQueue: name, EnableEagerStart: true}
	order, err := server.ExecuteWorkflow(ctx, options, Order)
	must(err)
	expect("2", add(2))
	expect("add at least one", add(0))
	expect("5", add(3))
	expect(5, quantity())
	must(server.SignalWorkflow(ctx, name, "", "approve", "ada"))
	var lines []string
	must(order.Get(ctx, &lines))
	expect([]string{"30 rows in 3 attempts", "Declined", "version 1", "5 approved by ada"}, lines)
	expect(5, quantity())

	replayer := worker.NewWorkflowReplayer()
	replayer.RegisterWorkflow(Order)
	execution := workflow.Execution{ID: name, RunID: order.GetRunID()}
	must(replayer.ReplayWorkflowExecution(ctx, server.WorkflowService(), nil, "default", execution))
	checkPinning(ctx, server)
	checkNexus(ctx, server)
	fmt.Println("passed")
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func expect(expected, got any) {
	if !reflect.DeepEqual(expected, got) {
		panic(fmt.Sprintf("expected %v but got %v", expected, got))
	}
}
