package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"
)

// CopyRows copies ten rows an attempt, resuming from its heartbeat, and fails until it has thirty.
func CopyRows(ctx context.Context) (string, error) {
	done := 0
	if activity.HasHeartbeatDetails(ctx) {
		if err := activity.GetHeartbeatDetails(ctx, &done); err != nil {
			return "", err
		}
	}
	done += 10
	activity.RecordHeartbeat(ctx, done)
	if done < 30 {
		return "", errors.New("connection lost")
	}
	return fmt.Sprintf("%d rows in %d attempts", done, activity.GetInfo(ctx).Attempt), nil
}

func Refuse(context.Context) error {
	return temporal.NewNonRetryableApplicationError("no such card", "Declined", nil)
}

func Receipt(_ workflow.Context, quantity int, approver string) (string, error) {
	return fmt.Sprintf("%d approved by %s", quantity, approver), nil
}

// Order gives a line for each thing that happened.
func Order(ctx workflow.Context) ([]string, error) {
	quantity := 0
	must(workflow.SetQueryHandler(ctx, "quantity", func() (int, error) { return quantity, nil }))
	add := func(_ workflow.Context, more int) (int, error) {
		quantity += more
		return quantity, nil
	}
	must(workflow.SetUpdateHandlerWithOptions(ctx, "add", add, workflow.UpdateHandlerOptions{
		Validator: func(more int) error {
			if more <= 0 {
				return errors.New("add at least one")
			}
			return nil
		},
	}))
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		StartToCloseTimeout: time.Minute,
		RetryPolicy:         &temporal.RetryPolicy{InitialInterval: 10 * time.Millisecond, MaximumAttempts: 5},
	})

	var copied, approver, receipt string
	must(workflow.ExecuteActivity(ctx, CopyRows).Get(ctx, &copied))
	var refusal *temporal.ApplicationError
	expect(true, errors.As(workflow.ExecuteActivity(ctx, Refuse).Get(ctx, nil), &refusal))
	before := workflow.Now(ctx)
	must(workflow.Sleep(ctx, 200*time.Millisecond))
	expect(true, workflow.Now(ctx).Sub(before) >= 200*time.Millisecond)
	version := workflow.GetVersion(ctx, "receipts", workflow.DefaultVersion, 1)
	workflow.GetSignalChannel(ctx, "approve").Receive(ctx, &approver)
	must(workflow.ExecuteChildWorkflow(ctx, Receipt, quantity, approver).Get(ctx, &receipt))
	return []string{copied, refusal.Type(), fmt.Sprint("version ", version), receipt}, nil
}
