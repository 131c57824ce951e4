package demo

import (
	"context"
	"fmt"
)

// Report is a job that must run once a day, however many replicas and deploys there are.
func Report(context.Context) error {
	fmt.Println("sent the daily report")
	return nil
}
