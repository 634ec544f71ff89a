package client

import (
	"context"
	"io"
	"net/url"

	"github.com/berthworks/berth/events/protocol"
)

// AddWorkflow registers a workflow in the place of the caller's with that name, and starts its triggers.
func (c *Client) AddWorkflow(ctx context.Context, workflow protocol.Workflow) (protocol.RegisteredWorkflow, error) {
	return command[protocol.RegisteredWorkflow](ctx, c, protocol.OpWorkflowAdd, workflow)
}

// Workflows lists those that are registered.
func (c *Client) Workflows(ctx context.Context) ([]protocol.RegisteredWorkflow, error) {
	list, err := query[protocol.RegisteredWorkflows](ctx, c, protocol.OpWorkflowList, protocol.Empty{})
	return list.Workflows, err
}

// RemoveWorkflow ends a registration. Its runs go on.
func (c *Client) RemoveWorkflow(ctx context.Context, name string) (protocol.RegisteredWorkflow, error) {
	return command[protocol.RegisteredWorkflow](ctx, c, protocol.OpWorkflowRemove, protocol.WorkflowRequest{Name: name})
}

// StartRun starts a run. One that fails is an answer, and no error. If ctx ends first, the run goes on.
func (c *Client) StartRun(ctx context.Context, r protocol.StartRunRequest) (protocol.Run, error) {
	return command[protocol.Run](ctx, c, protocol.OpRunStart, r)
}

// WorkflowRun describes a run, perhaps once it has changed or ended.
func (c *Client) WorkflowRun(ctx context.Context, r protocol.RunQuery) (protocol.Run, error) {
	return query[protocol.Run](ctx, c, protocol.OpRunGet, r)
}

// WorkflowRuns returns one page of runs.
func (c *Client) WorkflowRuns(ctx context.Context, r protocol.RunListRequest) (protocol.RunPage, error) {
	return query[protocol.RunPage](ctx, c, protocol.OpRunList, r)
}

// SignalRun gives a run a signal.
func (c *Client) SignalRun(ctx context.Context, r protocol.SignalRequest) (protocol.Run, error) {
	return command[protocol.Run](ctx, c, protocol.OpRunSignal, r)
}

// CancelRun ends a run's steps. It answers before finally has run.
func (c *Client) CancelRun(ctx context.Context, r protocol.CancelRunRequest) (protocol.Run, error) {
	return command[protocol.Run](ctx, c, protocol.OpRunCancel, r)
}

// RetryRun has a run that failed or was cancelled go on from the steps that did not succeed.
func (c *Client) RetryRun(ctx context.Context, run string) (protocol.Run, error) {
	return command[protocol.Run](ctx, c, protocol.OpRunRetry, protocol.RunRequest{Run: run})
}

// ReadArtifact returns a file that a run has kept, or a folder as a tar archive.
func (c *Client) ReadArtifact(ctx context.Context, run, name string) (io.ReadCloser, error) {
	return c.download(ctx, protocol.RouteArtifact+"?"+url.Values{"run": {run}, "name": {name}}.Encode())
}

// PollTasks is for a worker that does not use package tasks.
func (c *Client) PollTasks(ctx context.Context, r protocol.PollRequest) (protocol.Polled, error) {
	return query[protocol.Polled](ctx, c, protocol.OpTaskPoll, r)
}
