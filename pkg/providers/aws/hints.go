package aws

import "github.com/routegate/routegate/pkg/providers"

// rememberedInstances is several times the largest cluster that Kubernetes supports.
const rememberedInstances = 20_000

// hint is what earlier reads showed of an instance. It chooses how to ask EC2
// and never stands in for an answer, so a wrong one costs only a call.
type hint struct {
	zone           string
	manyInterfaces bool
}

func (c *cloud) hintFor(id providers.VMID) hint {
	value, _ := c.hints.Get(id)
	known, _ := value.(hint)
	return known
}
