package main

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/util/retry"
)

// annotationKey holds a JSON object with a time for each job, since a job's name may not suit a key.
const annotationKey = "example.com/last-runs"

// An annotation is a lifecycle.JobStore on the Lease, which exists whenever a job under it runs.
type annotation struct{ leases coordination.LeaseInterface }

func (a annotation) LastRun(ctx context.Context, job string) (time.Time, error) {
	_, runs, err := a.read(ctx)
	return runs[job], err
}

// SetLastRun tries again if a renewal or another job changes the Lease meanwhile.
func (a annotation) SetLastRun(ctx context.Context, job string, at time.Time) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		lease, runs, err := a.read(ctx)
		if err != nil {
			return err
		}
		runs[job] = at.UTC()
		text, err := json.Marshal(runs)
		if err != nil {
			return err
		}
		metav1.SetMetaDataAnnotation(&lease.ObjectMeta, annotationKey, string(text))
		_, err = a.leases.Update(ctx, lease, metav1.UpdateOptions{})
		return err
	})
}

func (a annotation) read(ctx context.Context) (*coordinationv1.Lease, map[string]time.Time, error) {
	lease, err := a.leases.Get(ctx, leaseName, metav1.GetOptions{})
	if err != nil {
		return nil, nil, err
	}
	runs := make(map[string]time.Time)
	if text := lease.Annotations[annotationKey]; text != "" {
		if err := json.Unmarshal([]byte(text), &runs); err != nil {
			return nil, nil, fmt.Errorf("the annotation %s: %w", annotationKey, err)
		}
	}
	return lease, runs, nil
}
