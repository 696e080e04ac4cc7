package mockcloud

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"
)

// VM is a virtual machine. [Cloud.AddVM] fills in whatever is left empty.
// Methods that take a VM's name take its ID too; a name means its newest bearer.
type VM struct {
	// Name is the instance's name on GCE and its private DNS name on AWS.
	Name string
	ID   string
	// ProviderID is set by the mock, in the vendor's spelling.
	ProviderID string
	// Project differs from the network's in a Shared VPC. EC2 does not show
	// the VMs of another account.
	Project string
	Zone    string
	Type    string
	State   State
	// Status, if set, is shown in place of State's name on GCE, such as "DEPROVISIONING".
	Status string
	// StateReason, if set, is shown in place of the code that EC2 gives for a stop or a hibernation on request.
	StateReason string
	// Hibernates marks an AWS instance that was launched able to hibernate, as a suspended one must have been.
	Hibernates bool
	// Forwarding is canIpForward on GCE. On AWS it says that the first
	// interface has its source/destination check off.
	Forwarding bool
	// DualStack gives an IPv6 address to each interface that has none.
	DualStack bool
	// Interfaces are in order of device index. There is at least one.
	Interfaces []Interface
	// Tags are an AWS instance's. Nil means the tags of [ClusterName].
	Tags map[string]string
	// Topology is an AWS instance's network nodes, top layer first.
	Topology []string
	// Managed marks a service-managed AWS instance, which lists hide by default.
	Managed bool
	// Created and Started have millisecond precision. Started advances at each start.
	Created, Started time.Time
}

// Interface is a VM's network interface.
type Interface struct {
	// ID is the ENI's on AWS and "nic0", "nic1" and so on on GCE.
	ID      string
	Network string
	Subnet  string
	IP      netip.Addr
	// SecondaryIPs are further private addresses on AWS.
	SecondaryIPs []netip.Addr
	PublicIP     netip.Addr
	// IPv6 is optional. On GCE the VM owns the /96 that it starts. Clearing it on
	// a dual-stack VM gives the interface a new one.
	IPv6 netip.Addr
	// Ranges are alias ranges on GCE and delegated prefixes on AWS. An alias bears
	// the name of the secondary range that holds it: see [Cloud.AddSecondaryRange].
	Ranges []netip.Prefix
	// Forwarding applies to AWS interfaces other than the first.
	Forwarding bool
	// Card is the AWS network card index.
	Card int
}

// AddVM adds a VM, and returns it complete.
func (c *Cloud) AddVM(vm VM) VM {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.addVM(vm.clone())
}

func (c *Cloud) addVM(vm *VM) VM {
	layout, serial := c.Layout(), c.nextSerial()
	vm.Project = cmp.Or(vm.Project, layout.Project)
	c.addProject(vm.Project)
	vm.Zone = cmp.Or(vm.Zone, layout.Zones[0])
	if vm.Created.IsZero() {
		vm.Created = stampAfter(time.Time{})
	}
	if vm.Started.IsZero() && (c.kind == AWS || vm.State != Starting) {
		vm.Started = vm.Created
	}
	c.completeInterfaces(vm)
	if c.kind == AWS {
		vm.ID = cmp.Or(vm.ID, fmt.Sprintf("i-%017x", serial))
		vm.Name = cmp.Or(vm.Name, privateDNSName(vm))
		vm.Type = cmp.Or(vm.Type, "m5.large")
		vm.ProviderID = "aws:///" + vm.Zone + "/" + vm.ID
		if vm.Tags == nil {
			vm.Tags = ClusterTags(ClusterName)
		}
	} else {
		vm.ID = cmp.Or(vm.ID, gceID(serial))
		vm.Name = cmp.Or(vm.Name, "vm-"+strconv.Itoa(serial))
		vm.Type = cmp.Or(vm.Type, "e2-standard-2")
		vm.ProviderID = "gce://" + vm.Project + "/" + vm.Zone + "/" + vm.Name
		if c.present().instance(vm.Project, vm.Zone, vm.Name) != nil {
			panic("mockcloud: " + vm.ProviderID + " exists")
		}
	}
	if c.vms[vm.ID] != nil {
		panic("mockcloud: the ID " + vm.ID + " is taken")
	}
	c.vms[vm.ID] = &timeline[*VM]{}
	c.vmOrder = append(c.vmOrder, vm.ID)
	c.putVM(vm)
	return *vm.clone()
}

// privateDNSName is made from the IPv4 address or, in an IPv6-only subnet, from the ID.
func privateDNSName(vm *VM) string {
	if ip := vm.Interfaces[0].IP; ip.IsValid() {
		return "ip-" + strings.ReplaceAll(ip.String(), ".", "-") + ".ec2.internal"
	}
	return vm.ID + ".ec2.internal"
}

func (c *Cloud) completeInterfaces(vm *VM) {
	if len(vm.Interfaces) == 0 {
		vm.Interfaces = []Interface{{}}
	}
	for i := range vm.Interfaces {
		nic := &vm.Interfaces[i]
		c.attach(vm, nic)
		if c.kind == GCE {
			nic.ID = "nic" + strconv.Itoa(i)
		} else if nic.ID == "" {
			nic.ID = fmt.Sprintf("eni-%017x", c.nextSerial())
		}
	}
}

// attach gives an interface its network, subnet and addresses, where it has none.
func (c *Cloud) attach(vm *VM, nic *Interface) {
	nic.Network = cmp.Or(nic.Network, c.Layout().Network)
	subnet, ok := first(c.mustNetwork(nic.Network).Subnets, func(s Subnet) bool {
		return s.ID == nic.Subnet || nic.Subnet == "" && (s.Zone == "" || s.Zone == vm.Zone)
	})
	if !ok {
		panic(fmt.Sprintf("mockcloud: network %s has no subnet %q for zone %s", nic.Network, nic.Subnet, vm.Zone))
	}
	nic.Subnet = subnet.ID
	for _, within := range subnet.Ranges {
		if within.Addr().Is4() && !nic.IP.IsValid() {
			nic.IP = c.nextAddress(within)
		}
		if within.Addr().Is6() && !nic.IPv6.IsValid() && vm.DualStack {
			nic.IPv6 = c.nextAddress(within)
		}
	}
}

func (c *Cloud) putVM(vm *VM) {
	if !c.hasState(vm.State) {
		panic("mockcloud: EC2 has no state " + vm.State.String())
	}
	keys := []string{vm.Name}
	for _, nic := range vm.Interfaces {
		if c.kind == AWS {
			keys = append(keys, nic.ID)
		} else {
			if nic.IP.IsValid() {
				keys = append(keys, nic.IP.String())
			}
			if nic.IPv6.IsValid() {
				keys = append(keys, nic.IPv6.String())
			}
		}
	}
	for _, key := range keys {
		if !slices.Contains(c.vmsNamed[key], vm.ID) {
			c.vmsNamed[key] = append(c.vmsNamed[key], vm.ID)
		}
	}
	history := c.vms[vm.ID]
	if vm.State == Terminated && c.kind == GCE {
		vm = nil
	}
	history.set(c.tick(), vm)
}

// VM returns a VM as it is now.
func (c *Cloud) VM(name string) (VM, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if vm := c.present().namedVM(name); vm != nil {
		return *vm.clone(), true
	}
	return VM{}, false
}

// VMs returns every VM as it is now, oldest first. On AWS that includes terminated ones.
func (c *Cloud) VMs() []VM {
	c.mu.Lock()
	defer c.mu.Unlock()
	var vms []VM
	for vm := range c.present().allVMs() {
		vms = append(vms, *vm.clone())
	}
	return vms
}

// UpdateVM changes anything but a VM's identity, such as its forwarding or its
// interfaces. The function must not call the cloud.
func (c *Cloud) UpdateVM(name string, change func(*VM)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.updateVM(c.mustVM(name), change)
}

func (c *Cloud) updateVM(old *VM, change func(*VM)) {
	vm := old.clone()
	change(vm)
	// EC2 stamps a start when it is asked for, Compute when it has finished.
	up := func(s State) bool { return s == Running || s == Starting && c.kind == AWS }
	if up(vm.State) && !up(old.State) {
		vm.Started = stampAfter(old.Started)
	}
	c.completeInterfaces(vm)
	c.putVM(vm)
}

// SetState puts a VM in a state, which lasts until the next change. Its routes stay.
func (c *Cloud) SetState(name string, state State) {
	c.UpdateVM(name, func(vm *VM) { vm.State = state })
}

// Forget makes a VM vanish, as a terminated one does on AWS within the hour.
func (c *Cloud) Forget(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.vms[c.mustVM(name).ID].set(c.tick(), nil)
}

// ReplaceVM terminates a VM and adds next under its name, by default in its
// zone. On GCE next inherits the routes that name the instance.
func (c *Cloud) ReplaceVM(name string, next VM) VM {
	c.mu.Lock()
	defer c.mu.Unlock()
	old := c.mustVM(name).clone()
	old.State = Terminated
	c.putVM(old)
	next.Name, next.Project, next.Zone = old.Name, old.Project, cmp.Or(next.Zone, old.Zone)
	next.Created = stampAfter(old.Started)
	return c.addVM(next.clone())
}

// SetMetadataVM chooses the VM on which callers of the metadata service seem
// to run. Until then the service knows the layout, but no instance.
func (c *Cloud) SetMetadataVM(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.metadataVM = c.mustVM(name).ID
}

func (c *Cloud) mustVM(name string) *VM {
	vm := c.present().namedVM(name)
	if vm == nil {
		panic("mockcloud: no VM " + name)
	}
	return vm
}

func (v view) instance(project, zone, name string) *VM {
	return v.findVM(name, func(vm *VM) bool { return vm.Name == name && vm.Zone == zone && vm.Project == project })
}

func (vm *VM) clone() *VM {
	twin := *vm
	twin.Tags, twin.Topology = maps.Clone(vm.Tags), slices.Clone(vm.Topology)
	twin.Interfaces = slices.Clone(vm.Interfaces)
	for i := range twin.Interfaces {
		nic := &twin.Interfaces[i]
		nic.SecondaryIPs, nic.Ranges = slices.Clone(nic.SecondaryIPs), slices.Clone(nic.Ranges)
	}
	return &twin
}

func (c *Cloud) forwards(vm *VM, nic int) bool {
	if c.kind == GCE || nic == 0 {
		return vm.Forwarding
	}
	return vm.Interfaces[nic].Forwarding
}

// stampAfter returns the time as the APIs show it, and later than previous.
func stampAfter(previous time.Time) time.Time {
	now := time.Now().Truncate(time.Millisecond)
	if now.After(previous) {
		return now
	}
	return previous.Add(time.Millisecond)
}

// gceID is too large for a JSON number, as real IDs are.
func gceID(serial int) string { return strconv.FormatUint(1<<62+uint64(serial), 10) }
