package inventory_test

import (
	"sync"
	"testing"
	"time"

	"github.com/routegate/routegate/internal/inventory"
	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/testing/sim"
	"github.com/routegate/routegate/pkg/providers"
)

// Every time.Sleep in these tests is virtual: see package sim.

func run(t *testing.T, test func(sim.Test, *inventory.Inventory)) {
	sim.Run(t, sim.Flavour{}, func(t sim.Test) {
		test(t, inventory.Start(t.Context(), t.Cloud, time.Minute))
	})
}

func TestCallersDuringAReadShareTheNext(t *testing.T) {
	run(t, func(t sim.Test, inv *inventory.Inventory) {
		var callers sync.WaitGroup
		for i := range 100 {
			callers.Go(func() {
				time.Sleep(time.Duration(i) * sim.ReadTime / 200)
				t.Cloud.AddVM(sim.Name(i))
				key := plan.VMKey{ID: providers.VMID(sim.Name(i))}
				if err := inv.AwaitVMs(t.Context(), inv.Now(), key); err != nil || !inv.VM(key).Found() {
					t.Errorf("%v got an answer from before it asked: %v", key, err)
				}
			})
		}
		callers.Wait()
		t.WantCount("calls", t.Cloud.Calls("ListVMs"), 2, 2)
	})
}

func TestReadsAreSpacedUnderABacklog(t *testing.T) {
	run(t, func(t sim.Test, inv *inventory.Inventory) {
		inv.SetBacklog(500)
		for range 6000 {
			inv.WantRoutes(inv.Now())
			time.Sleep(10 * time.Millisecond)
		}
		t.WantCount("calls in a minute", t.Cloud.Calls("ListRoutes"), 20, 40)
	})
}

func TestALostTableIsMissedUntilTheLossIsBelieved(t *testing.T) {
	run(t, func(t sim.Test, inv *inventory.Inventory) {
		for _, step := range []struct {
			tables  []providers.TableID
			dropped providers.TableID
		}{{[]providers.TableID{"a", "b"}, ""}, {[]providers.TableID{"a"}, "b"}, {[]providers.TableID{"a"}, ""}} {
			t.Cloud.Change(func(s *sim.State) { s.Tables = step.tables })
			inv.WantRoutes(inv.Now())
			time.Sleep(40 * time.Second)
			if read := inv.Routes(); !read.Good() || read.Dropped != step.dropped {
				t.Fatalf("with tables %v, the read is %+v", step.tables, read)
			}
		}
	})
}
