package gce

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/routegate/routegate/pkg/providers"
)

const (
	scheme        = "gce://"
	maxNameLength = 63
)

var projectNumber = regexp.MustCompile(`^[0-9]+$`)

// legalName is the rule for the names of VMs, zones, networks and routes. It runs
// for every Node on every pass, where regular expressions took a tenth of the CPU time.
func legalName(name string) bool {
	return isLabel(name, maxNameLength, "-") && name[0] >= 'a' && name[len(name)-1] != '-'
}

// legalProject admits IDs, domain-scoped IDs (example.com:web) and numbers.
func legalProject(project string) bool {
	if domain, id, scoped := strings.Cut(project, ":"); scoped {
		return isLabel(domain, 253, "-.") && isLabel(id, 63, "-")
	}
	return isLabel(project, 63, "-")
}

// isLabel admits lower-case letters and digits. It also admits the marks, except at the start.
func isLabel(text string, longest int, marks string) bool {
	illegal := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < '0' || r > '9') && !strings.ContainsRune(marks, r)
	}
	return text != "" && len(text) <= longest && !strings.ContainsAny(text[:1], marks) && !strings.ContainsFunc(text, illegal)
}

// instanceRef locates a VM. A replacement under the same name has the same ref.
type instanceRef struct{ project, zone, name string }

func (r instanceRef) id() providers.VMID {
	return providers.VMID(r.project + "/" + r.zone + "/" + r.name)
}

func (r instanceRef) path() string {
	return "projects/" + r.project + "/zones/" + r.zone + "/instances/" + r.name
}

func (r instanceRef) legal() bool {
	return legalProject(r.project) && legalName(r.zone) && legalName(r.name)
}

// splitID is the inverse of instanceRef.id. Its result may not be legal.
func splitID(id providers.VMID) instanceRef {
	project, rest, _ := strings.Cut(string(id), "/")
	zone, name, _ := strings.Cut(rest, "/")
	return instanceRef{project, zone, name}
}

// instanceAt reads a link to a VM. The project is empty if the link starts at the zone.
func instanceAt(link string) instanceRef {
	return instanceRef{segmentFromEnd(link, 4), segmentFromEnd(link, 2), lastSegment(link)}
}

// networkRef locates a VPC network, which is GCE's one route table.
type networkRef struct{ project, name string }

func (n networkRef) path() string { return "projects/" + n.project + "/global/networks/" + n.name }

func (n networkRef) table() providers.TableID { return providers.TableID(n.project + "/" + n.name) }

// isAt reports whether a full or partial link leads to this network.
func (n networkRef) isAt(link string) bool {
	return lastSegment(link) == n.name && networkProject(link) == n.project
}

func lastSegment(link string) string { return link[strings.LastIndexByte(link, '/')+1:] }

func networkProject(link string) string { return segmentFromEnd(link, 3) }

// segmentFromEnd counts from the end, where a link's shape is fixed.
func segmentFromEnd(link string, skip int) string {
	for range skip {
		link = link[:max(0, strings.LastIndexByte(link, '/'))]
	}
	return lastSegment(link)
}

func regionOf(zone string) string { return zone[:max(0, strings.LastIndexByte(zone, '-'))] }

// vmName returns the name of a Node's VM: a Node may go by its DNS name.
func vmName(nodeName string) string {
	name, _, _ := strings.Cut(nodeName, ".")
	return name
}

func (c *cloud) Identify(_, providerID string) (providers.VMID, error) {
	if providerID == "" {
		return "", fmt.Errorf("VM %w: the Node has no provider ID", providers.ErrNotFound)
	}
	rest, ours := strings.CutPrefix(providerID, scheme)
	if !ours && strings.Contains(providerID, "://") {
		return "", fmt.Errorf("%w: provider ID %.100q", providers.ErrForeign, providerID)
	}
	ref := splitID(providers.VMID(rest))
	if !ours || !ref.legal() {
		return "", fmt.Errorf("provider ID %.200q is malformed: register the Node again as gce://PROJECT/ZONE/NAME", providerID)
	}
	// Only a call could tell which project has this number. Like cloud-provider-gcp, assume
	// that it is the cluster's project, unless the config gives that project another number.
	if projectNumber.MatchString(ref.project) && (c.projectNumber == "" || c.projectNumber == ref.project) {
		ref.project = c.project
	}
	return ref.id(), nil
}
