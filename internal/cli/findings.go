package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/routegate/routegate/internal/shadow"
	"github.com/routegate/routegate/pkg/providers"
)

type checkReport struct {
	Findings []providers.Finding `json:"findings"`
	// Shadow is set while a shadow runs.
	Shadow *shadow.Report `json:"shadow,omitempty"`
}

// add leaves out a finding that has no status, as that of a check with nothing to look at.
func (r *checkReport) add(check string, finding providers.Finding) {
	finding.Check = check
	if finding.Status != "" {
		r.Findings = append(r.Findings, finding)
	}
}

func found(status providers.Status, detail, remedy string) providers.Finding {
	return providers.Finding{Status: status, Detail: detail, Remedy: remedy}
}

// concern is something that a check looks for. It applies if it has culprits, such as the names of Nodes.
type concern struct {
	status   providers.Status
	problem  string
	culprits []string
	remedy   string
}

func failure(problem string, culprits []string, remedy string) concern {
	return concern{providers.StatusFailed, problem, culprits, remedy}
}

func warning(problem string, culprits []string, remedy string) concern {
	return concern{providers.StatusWarning, problem, culprits, remedy}
}

// judge returns a finding that names every concern that applies, with the status of the first. So list the gravest first.
func judge(fine string, concerns ...concern) providers.Finding {
	concerns = slices.DeleteFunc(concerns, func(c concern) bool { return len(c.culprits) == 0 })
	if len(concerns) == 0 {
		return found(providers.StatusOK, fine, "")
	}
	var details, remedies []string
	for _, c := range concerns {
		details, remedies = append(details, c.problem+": "+firstFew(c.culprits)), append(remedies, c.remedy)
	}
	return found(concerns[0].status, strings.Join(details, "; "), strings.TrimSpace(strings.Join(slices.Compact(remedies), " ")))
}

func firstFew(names []string) string {
	const shown = 5
	if len(names) > shown {
		names = append(names[:shown:shown], fmt.Sprintf("and %d more", len(names)-shown))
	}
	return strings.Join(names, ", ")
}

// cloudUnread is for a failed read of the cloud: failed if the cloud refused it, and unknown if the cloud did not answer.
func cloudUnread(err error, remedy string) providers.Finding {
	if errors.Is(err, providers.ErrTransient) || errors.Is(err, providers.ErrThrottled) || errors.Is(err, context.DeadlineExceeded) {
		return found(providers.StatusUnknown, err.Error(), "Check that the cloud's API is reachable from here, and try again.")
	}
	return found(providers.StatusFailed, err.Error(), remedy)
}

// clusterUnread is for a failed read of the cluster. A refused read is only unchecked, since the pod of `helm test` has few permissions.
func clusterUnread(err error, permission string) providers.Finding {
	if apierrors.IsForbidden(err) {
		return found(providers.StatusUnchecked, "the identity that runs this command may not "+permission, "")
	}
	return found(providers.StatusUnknown, err.Error(), "Check that the API server is reachable, and try again.")
}

func (r *checkReport) counts() map[providers.Status]int {
	return countBy(r.Findings, func(f providers.Finding) providers.Status { return f.Status })
}

func (r *checkReport) exitCode() ExitCode { return exitCodeOf(r.counts()) }

func exitCodeOf(counts map[providers.Status]int) ExitCode {
	switch {
	case counts[providers.StatusFailed] > 0:
		return Attention
	case counts[providers.StatusUnknown] > 0:
		return CouldNotTell
	}
	return Fine
}

func (r *checkReport) print(p *printer) {
	var rows [][]string
	for _, finding := range r.Findings {
		rows = append(rows, []string{finding.Check, string(finding.Status), finding.Detail})
		if finding.Remedy != "" {
			rows = append(rows, []string{"", "", "Fix: " + finding.Remedy})
		}
	}
	p.table("", "CHECK|STATUS|DETAIL", rows)
	counts := r.counts()
	p.linef("Failed: %d. Warnings: %d. Unknown: %d. Unchecked: %d.",
		counts[providers.StatusFailed], counts[providers.StatusWarning], counts[providers.StatusUnknown], counts[providers.StatusUnchecked])
}
