package plan

import (
	"errors"
	"slices"
	"strings"

	"github.com/routegate/routegate/pkg/providers"
)

// Cause is why a node's gate is closed. It is the reason in the Node's
// NetworkUnavailable condition, so Nodes store it: add values, never rename one.
type Cause string

// Rejoin is how a node gets a new Node. Its bridge keeps the old pod CIDR unless it is reset.
const Rejoin = "drain and delete the Node, reset the node's pod network (remove its bridge and generated CNI config, or replace the VM), and restart its kubelet"

// Remedies says, for every cause, what an operator can do about it.
var Remedies = map[Cause]string{}

func cause(name Cause, remedy string) Cause {
	Remedies[name] = remedy
	return name
}

// The causes. Run `make generate` after adding one, and see IsOrdinary and IsWriteFailure. A name that begins with "Probe" is the probe's.
var (
	CausePending         = cause("RoutePending", "Wait while routegate creates and confirms the route. If this lasts, check that a replica of routegate is leading.")
	CauseNoPodRange      = cause("NoPodRange", "Run kube-controller-manager with --allocate-node-cidrs, and check that its --cluster-cidr has room. Or let routegate allocate pod CIDRs, with --cidr-allocator-type=RoutegateAllocator. If each VM owns a range, use CloudAllocator instead.")
	CauseClusterCIDRFull = cause("ClusterCIDRFull", "Add a CIDR to --cluster-cidr. Or free some CIDRs: delete unused Nodes, or delete the routes that the plan command shows under 'Routes left alone'. routegate resumes by itself.")
	CauseNoProviderID    = cause("NoProviderID", "Name the Node as the cloud names its VM, or start the kubelet with --provider-id.")
	CauseBadProviderID   = cause("BadProviderID", "Correct the kubelet's --provider-id, then "+Rejoin+".")
	CauseCloudUnreadable = cause("CloudReadFailed", "Check the credentials and the cloud's status; the check command tests each read.")
	CauseVMNotFound      = cause("VMNotFound", "If the VM exists, check that the credentials, region and project are the cluster's. "+outdatedProviderID)
	CauseVMStarting      = cause("VMStarting", "Wait for the VM to run.")
	CauseVMStopping      = cause("VMStopping", "Wait for the VM to shut down. Its Node and its routes stay until then, since its pods may still be serving.")
	CauseVMStopped       = cause("VMStopped", "Start the VM, or delete it. If the VM is powered off (not suspended, hibernated or under repair), you can move its StatefulSet pods and volumes by running: "+
		"kubectl taint node NODE node.kubernetes.io/out-of-service=nodeshutdown:NoExecute. Lift that taint when the VM starts. With --fail-over-stopped-nodes, routegate sets and lifts the taint for you.")
	CauseVMTerminated     = cause("VMTerminated", "The Node is deleted once it turns unready. "+outdatedProviderID)
	CauseVMUnroutable     = cause("VMUnroutable", "Create the VM in the cluster's network, or exempt the Node with the label "+IgnoreLabel+".")
	CauseForwardingOff    = cause("ForwardingOff", "Turn IP forwarding on for the VM.")
	CauseOutsideCluster   = cause("RangeOutsideCluster", "Give routegate the same --cluster-cidr as the allocator of pod CIDRs.")
	CauseDuplicateRange   = cause("RangeClaimedTwice", "Delete the other Node if it is out of date. Otherwise give this node another pod CIDR: "+Rejoin+".")
	CauseForeignRoute     = cause("ForeignRoute", "Delete or move that route; routegate never changes a route that is not the cluster's.")
	CauseRouteInUse       = cause("RouteInUse", "If another cluster uses the route, give the two clusters different CIDRs. If its VM has left this cluster, delete the VM, or remove the route with cleanup --route CIDR --yes.")
	CauseRouteInactive    = cause("RouteInactive", "Look at the route's state in the cloud; routegate writes it again if it stays inactive.")
	CauseQuota            = cause("RouteQuotaExceeded", "Raise the route quota or remove routes; routegate resumes by itself.")
	CauseDenied           = cause("PermissionDenied", "Grant the permission or renew the credentials; routegate resumes by itself.")
	CauseThrottled        = cause("CloudThrottled", "Wait, or find what else uses the account's API allowance.")
	CauseCloudWriteFailed = cause("CloudWriteFailed", "See the cloud's message; routegate keeps trying.")
	CauseNodeListFailed   = cause("NodeListFailed", "Check that the API server is up, and that routegate may list Nodes. routegate keeps trying.")
	CauseSubnetNotRouted  = cause("SubnetNotRouted", "Tag the subnet's route table for the cluster, or associate the subnet with one of the cluster's tables.")
	CausePeersNotRouted   = cause("PeersNotRouted", "Wait while routegate adds the other nodes' routes to this node's route table. If this lasts, the events of the other Nodes say why their routes cannot be written.")
	CauseAddressOutdated  = cause("NodeAddressOutdated", "Correct the kubelet's --node-ip, if it has one. Otherwise wait for the manager that runs the cloud-node controller to update the Node, which takes up to 5 minutes.")
	CauseNodeIPNotOnVM    = cause("NodeIPNotOnVM", "Set the kubelet's --node-ip to an address that the cloud gives the VM, or leave it out, and restart the kubelet.")
	CauseNotInitialized   = cause("NotInitialized", "See the Node's events, and check that some manager runs the cloud-node controller.")
	CauseVMHasNoRange     = cause("VMHasNoRange", "Give the VM an alias IP range (GCE) or an IPv6 prefix (AWS) for each IP family of the cluster.")
	CauseVMRangeChanged   = cause("VMRangeChanged", "Give the VM its old range back, or "+Rejoin+".")

	CauseProbePending         = cause("ProbePending", "If this lasts, look at the probe's pod on this node, and at the manager's log.")
	CauseProbeNotRunning      = cause("ProbeNotRunning", "Describe the node's probe pod. It needs its image, and a network plugin that tolerates the gate's taint and node.kubernetes.io/network-unavailable.")
	CauseProbeAddress         = cause("ProbeAddressOutsideCIDR", "The network plugin must use the Node's pod CIDRs. If it has kept an old one, drain the node, remove its bridge and generated CNI config, and reboot it.")
	CauseProbeNoResult        = cause("ProbeNoResult", "Check that kubectl logs works for the probe pod, and that the manager has the chart's role in its namespace.")
	CauseProbeNoAnswer        = cause("ProbeNoAnswer", "Check firewalls and NetworkPolicy, and the node's IP forwarding, FORWARD chain and local routes. If the route is new, first give it 30 s to start carrying packets.")
	CauseProbeNoCallBack      = cause("ProbeNoCallBack", "In your firewalls and NetworkPolicies, allow connections from the cluster CIDR to this node's pods.")
	CauseProbeSourceRewritten = cause("ProbeSourceRewritten", "Exclude the cluster CIDR from masquerading, in the network plugin or ip-masq-agent.")
	CauseProbeMTU             = cause("ProbeLargePacketsLost", "Set the network plugin's MTU to no more than the cloud network's. This never gates or taints a node.")
)

const outdatedProviderID = "If the Node stays Ready, a new VM has taken it over and its provider ID is stale: " + Rejoin + "."

// IsOurs reports whether a condition with this reason was written by routegate.
func (c Cause) IsOurs() bool {
	_, ok := Remedies[c]
	return ok
}

// IsWriteFailure reports whether the cause is an error from a write.
func (c Cause) IsWriteFailure() bool {
	return c == CauseQuota || c == CauseDenied || c == CauseThrottled || c == CauseCloudWriteFailed
}

// IsShutdown reports whether the node's VM is going down or is down, so that nobody expects its gate to open.
func (c Cause) IsShutdown() bool {
	return c == CauseVMStopping || c == CauseVMStopped || c == CauseVMTerminated
}

// IsProbe reports whether the node's routes are confirmed, and it waits only for its probe.
func (c Cause) IsProbe() bool { return c.IsOurs() && strings.HasPrefix(string(c), "Probe") }

// IsOrdinary reports whether a healthy node can have this cause while it joins.
func (c Cause) IsOrdinary() bool {
	return slices.Contains([]Cause{
		"", CausePending, CauseNoPodRange, CauseVMHasNoRange, CauseVMStarting, CauseNotInitialized, CausePeersNotRouted, CauseProbePending,
	}, c)
}

// Problem is a cause with its particulars. The zero Problem is none.
type Problem struct {
	Cause   Cause
	Message string
}

// Pending is the problem of a node for which nothing has gone wrong. Its message
// is fixed, so that an ordinary join writes the condition once.
var Pending = Problem{CausePending, "Waiting for the cloud to confirm a working route to this node's pod CIDRs."}

// ErrNodeList is the class of a write that was not sent, because the Nodes could not be listed first.
var ErrNodeList = errors.New("the API server did not list the Nodes")

// WriteFailure turns the error of a write into the node's problem.
func WriteFailure(write Write, err error) Problem {
	cause := CauseCloudWriteFailed
	switch {
	case errors.Is(err, ErrNodeList):
		cause = CauseNodeListFailed
	case errors.Is(err, providers.ErrQuota):
		cause = CauseQuota
	case errors.Is(err, providers.ErrDenied):
		cause = CauseDenied
	case errors.Is(err, providers.ErrThrottled):
		cause = CauseThrottled
	}
	return Problem{cause, "Could not " + write.String() + ": " + err.Error()}
}
