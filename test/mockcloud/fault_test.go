package mockcloud_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/routegate/routegate/test/mockcloud"
)

func TestHoldDelaysOneDestinationOnly(t *testing.T) {
	onBothClouds(t, func(t *testing.T, c client, vm mockcloud.VM) {
		hold := c.Inject(mockcloud.Fault{On: mockcloud.RouteCreates, Destination: podCIDR, Hold: true})
		go c.create(vm, podCIDR.String())
		c.await("the write to be held", func() bool { return hold.Hits() == 1 })
		c.create(vm, "10.244.2.0/24").expect(http.StatusOK)
		c.routes().expect(http.StatusOK, "10.244.2.0/24", "!"+podCIDR.String())
		if call := c.Calls(mockcloud.Writes)[0]; !call.Ended.IsZero() || !slices.Equal(call.VMs, []string{"node-a"}) {
			t.Errorf("the held call is logged as %+v", call)
		}
		hold.Lift()
		c.await("the write to end", func() bool { return !c.Calls(mockcloud.Writes)[0].Ended.IsZero() })
		c.expectRouted("node-a", true)
	})
}

func TestHangHasNoEffect(t *testing.T) {
	onBothClouds(t, func(_ *testing.T, c client, vm mockcloud.VM) {
		hang := c.Inject(mockcloud.Fault{On: mockcloud.Writes, Hang: true})
		replies := make(chan reply)
		go func() { replies <- c.create(vm, podCIDR.String()) }()
		c.await("the write to hang", func() bool { return hang.Hits() == 1 })
		hang.Lift()
		(<-replies).expect(0)
		c.expectRouted("node-a", false)
	})
}

func TestLostWritesAndLostReplies(t *testing.T) {
	onBothClouds(t, func(_ *testing.T, c client, vm mockcloud.VM) {
		c.Inject(mockcloud.Fault{On: mockcloud.RouteCreates, Lose: true, Times: 1})
		c.Inject(mockcloud.Fault{On: mockcloud.RouteCreates, Fail: mockcloud.Disconnect, AfterWrite: true, Skip: 1})
		c.create(vm, podCIDR.String()).expect(http.StatusOK)
		c.expectRouted("node-a", false)
		c.create(vm, podCIDR.String()).expect(0)
		c.expectRouted("node-a", true)
		c.remove(podCIDR.String()).expect(http.StatusOK)
		c.expectRouted("node-a", false)
	})
}

func TestReadsGoBackAndForthInTime(t *testing.T) {
	onBothClouds(t, func(_ *testing.T, c client, vm mockcloud.VM) {
		before := time.Now()
		c.create(vm, podCIDR.String()).expect(http.StatusOK)
		c.AddVM(mockcloud.VM{Name: "node-b"})
		flicker := c.Inject(mockcloud.Fault{On: mockcloud.RouteReads, AsOf: before, Skip: 1, Every: 2})
		for _, want := range []string{"", "!", "", "!"} {
			c.routes().expect(http.StatusOK, want+podCIDR.String())
		}
		flicker.Lift()
		c.Inject(mockcloud.Fault{On: mockcloud.VMReads, Stale: time.Hour})
		c.vms("").expect(http.StatusOK, "!node-a", "!node-b")
		c.expectRouted("node-a", true)
	})
}

func TestPagesCoverEveryVMOnce(t *testing.T) {
	onBothClouds(t, func(t *testing.T, c client, _ mockcloud.VM) {
		names := []string{"node-a", "node-b", "node-c", "node-d", "node-e"}
		for i, name := range names[1:] {
			c.AddVM(mockcloud.VM{Name: name, Zone: c.Layout().Zones[i%3]})
		}
		c.Inject(mockcloud.Fault{PageSize: 2, EmptyPages: true})
		c.Inject(mockcloud.Fault{Page: 4, Fail: mockcloud.Internal, Times: 1})
		var all strings.Builder
		for token, page := "", 1; page == 1 || token != ""; page++ {
			if page == 4 {
				c.vms(token).expect(http.StatusInternalServerError)
			}
			r := c.vms(token).expect(http.StatusOK)
			all.WriteString(r.body)
			token = r.find(pageToken)
		}
		for _, name := range names {
			if n := strings.Count(all.String(), ">"+name+"<") + strings.Count(all.String(), `"`+name+`"`); n != 1 {
				t.Errorf("%s was listed %d times", name, n)
			}
		}
		if calls := c.Count(mockcloud.VMReads); calls != 7 {
			t.Errorf("%d calls, want three full pages, three empty ones and a failure", calls)
		}
	})
}

func TestHiddenVMsAndWrongAccount(t *testing.T) {
	onBothClouds(t, func(_ *testing.T, c client, vm mockcloud.VM) {
		c.create(vm, podCIDR.String()).expect(http.StatusOK)
		c.AddVM(mockcloud.VM{Name: "node-b"})
		c.Inject(mockcloud.Fault{HideVMs: []string{"node-b"}})
		c.Inject(mockcloud.Fault{Credential: "OTHER", WrongAccount: true})
		c.vms("").expect(http.StatusOK, "node-a", "!node-b")
		c.Inject(mockcloud.Fault{Credential: "KEY", WrongAccount: true})
		c.vms("").expect(http.StatusOK, "!node-a")
		c.routes().expect(http.StatusOK, "!"+podCIDR.String())
	})
}

func TestRefusalsInEachCloudsWords(t *testing.T) {
	type answer struct {
		status int
		code   string
	}
	for failure, want := range map[mockcloud.Failure]map[mockcloud.Kind]answer{
		mockcloud.Outage:    {mockcloud.AWS: {503, "Unavailable"}, mockcloud.GCE: {503, "backendError"}},
		mockcloud.Throttled: {mockcloud.AWS: {503, "RequestLimitExceeded"}, mockcloud.GCE: {403, "rateLimitExceeded"}},
		mockcloud.Denied:    {mockcloud.AWS: {403, "UnauthorizedOperation"}, mockcloud.GCE: {403, "compute.routes.list"}},
		mockcloud.Expired:   {mockcloud.AWS: {400, "RequestExpired"}, mockcloud.GCE: {401, "authError"}},
	} {
		onBothClouds(t, func(_ *testing.T, c client, _ mockcloud.VM) {
			c.Inject(mockcloud.Fault{Fail: failure})
			c.routes().expect(want[c.Kind()].status, want[c.Kind()].code)
		})
	}
}

func TestRateLimitIsPerBucket(t *testing.T) {
	onBothClouds(t, func(t *testing.T, c client, _ mockcloud.VM) {
		c.SetRateLimits(map[mockcloud.Op]mockcloud.RateLimit{mockcloud.RouteReads: {Burst: 2}})
		for range 3 {
			c.routes()
			c.vms("").expect(http.StatusOK)
		}
		if calls := c.Calls(mockcloud.RouteReads); calls[1].Throttled || !calls[2].Throttled {
			t.Errorf("with two tokens: %+v", calls)
		}
		c.SetRateLimits(map[mockcloud.Op]mockcloud.RateLimit{mockcloud.RouteReads: {Burst: 1, PerSecond: 100}})
		c.routes().expect(http.StatusOK)
		c.await("the bucket to refill", func() bool { return c.routes().status == http.StatusOK })
	})
}

func TestPermissionsAreEnforcedAndRecorded(t *testing.T) {
	onBothClouds(t, func(t *testing.T, c client, vm mockcloud.VM) {
		needed := map[mockcloud.Kind][]string{
			mockcloud.AWS: {"ec2:CreateRoute"},
			mockcloud.GCE: {"compute.instances.use", "compute.networks.updatePolicy", "compute.routes.create"},
		}[c.Kind()]
		c.Allow(needed[1:]...)
		c.create(vm, podCIDR.String()).expect(http.StatusForbidden, needed[0])
		c.Allow(needed...)
		c.create(vm, podCIDR.String()).expect(http.StatusOK)
		c.routes().expect(http.StatusForbidden)
		if used := c.PermissionsUsed(); !slices.Equal(used, needed) {
			t.Errorf("used %v, want %v", used, needed)
		}
		c.Allow("*")
		c.routes().expect(http.StatusOK)
	})
}

func TestOneZoneHangs(t *testing.T) {
	onBothClouds(t, func(t *testing.T, c client, vm mockcloud.VM) {
		other := c.AddVM(mockcloud.VM{Zone: c.Layout().Zones[1]})
		lookUp := func(vm mockcloud.VM) reply {
			if c.Kind() == mockcloud.AWS {
				return c.ec2("DescribeInstances", "InstanceId.1="+vm.ID)
			}
			return c.get("zones/" + vm.Zone + "/instances")
		}
		hang := c.Inject(mockcloud.Fault{Zone: other.Zone, Hang: true})
		hung := make(chan reply)
		go func() { hung <- lookUp(other) }()
		c.await("the lookup to hang", func() bool { return hang.Hits() == 1 })
		lookUp(vm).expect(http.StatusOK, vm.Name)
		hang.Lift()
		(<-hung).expect(0)
	})
}

func TestAnswersOfABrokenProxy(t *testing.T) {
	onBothClouds(t, func(t *testing.T, c client, vm mockcloud.VM) {
		c.Inject(mockcloud.Fault{On: mockcloud.RouteReads, Error: &mockcloud.Error{Status: http.StatusOK, Body: "{}"}})
		if got := c.routes().expect(http.StatusOK); got.body != "{}" {
			t.Errorf("the body is %q", got.body)
		}
		c.Inject(mockcloud.Fault{EndlessPages: true})
		second := c.vms("").expect(http.StatusOK, vm.Name).find(pageToken)
		if third := c.vms(second).expect(http.StatusOK, "!"+vm.Name).find(pageToken); third == "" || third == second {
			t.Errorf("the token after %q is %q", second, third)
		}
	})
}

func TestFaultsForOneTable(t *testing.T) {
	c := newClient(t, mockcloud.AWS)
	vm, second := c.AddVM(mockcloud.VM{}), c.AddTable(mockcloud.Table{})
	createInSecond := func() reply {
		return c.ec2("CreateRoute", "RouteTableId="+second, "DestinationCidrBlock=10.244.2.0/24", "InstanceId="+vm.ID)
	}
	before := time.Now()

	denied := c.Inject(mockcloud.Fault{Table: second, Fail: mockcloud.Denied})
	createInSecond().expect(http.StatusForbidden)
	c.create(vm, "10.244.0.0/24").expect(http.StatusOK)
	denied.Lift()

	c.send(http.MethodPost, "/mock/quotas", `{"routes":0,"table":"`+second+`"}`).expect(http.StatusOK)
	createInSecond().expect(http.StatusBadRequest, "RouteLimitExceeded")
	c.create(vm, podCIDR.String()).expect(http.StatusOK)
	c.SetTableQuota(second, 1)
	createInSecond().expect(http.StatusOK)

	c.Inject(mockcloud.Fault{AsOf: before, StaleTable: second})
	c.routes().expect(http.StatusOK, second, podCIDR.String(), "!10.244.2.0/24")

	c.send(http.MethodPost, "/mock/faults", `{"hideTables":["`+second+`"]}`).expect(http.StatusOK)
	c.routes().expect(http.StatusOK, c.Layout().Table, "!"+second)
	createInSecond().expect(http.StatusBadRequest, "InvalidRouteTableID.NotFound")
}
