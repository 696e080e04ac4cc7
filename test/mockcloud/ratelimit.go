package mockcloud

import "time"

// RateLimit is a token bucket. Each call takes one token, or is throttled.
type RateLimit struct {
	Burst     int
	PerSecond float64
}

// UnfilteredDescribeInstances names, for [Cloud.SetRateLimits], the bucket that
// EC2 keeps for DescribeInstances without IDs, filters or paging.
const UnfilteredDescribeInstances Op = "DescribeInstances (unfiltered)"

// EC2RateLimits returns the limits that AWS documents for each action.
func EC2RateLimits() map[Op]RateLimit {
	describe, write := RateLimit{100, 20}, RateLimit{50, 5}
	return map[Op]RateLimit{
		"DescribeInstances":               describe,
		"DescribeRouteTables":             describe,
		"DescribeAvailabilityZones":       describe,
		"DescribeNetworkInterfaces":       describe,
		"DescribeSubnets":                 describe,
		"DescribeVpcs":                    describe,
		UnfilteredDescribeInstances:       {50, 10},
		"DescribeInstanceTopology":        {1, 1},
		"CreateRoute":                     write,
		"ReplaceRoute":                    write,
		"DeleteRoute":                     write,
		"ModifyInstanceAttribute":         write,
		"ModifyNetworkInterfaceAttribute": {100, 5},
	}
}

// SetRateLimits replaces all limits with full buckets. The operations of a
// group share its bucket. Nil lifts every limit.
func (c *Cloud) SetRateLimits(limits map[Op]RateLimit) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.buckets = map[Op]*bucket{}
	for op, limit := range limits {
		c.buckets[op] = &bucket{RateLimit: limit, tokens: float64(limit.Burst), filled: time.Now()}
	}
}

type bucket struct {
	RateLimit
	tokens float64
	filled time.Time
}

// takeToken takes a token from each of the call's buckets, or from none.
func (c *Cloud) takeToken(call Call) bool {
	if call.Op == "DescribeInstances" && len(call.Params) <= 2 && c.buckets[UnfilteredDescribeInstances] != nil {
		call.Op = UnfilteredDescribeInstances // It has only Action and Version.
	}
	var payers []*bucket
	for op, b := range c.buckets {
		if !call.Is(op) {
			continue
		}
		b.tokens = min(float64(b.Burst), b.tokens+call.Began.Sub(b.filled).Seconds()*b.PerSecond)
		b.filled = call.Began
		if b.tokens < 1 {
			return false
		}
		payers = append(payers, b)
	}
	for _, b := range payers {
		b.tokens--
	}
	return true
}
