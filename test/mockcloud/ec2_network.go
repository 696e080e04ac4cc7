package mockcloud

import (
	"fmt"
	"slices"
)

const awsAccount = "123456789012"

// zoneID turns us-east-1a into use1-az1.
func zoneID(zone string) string {
	return fmt.Sprintf("use1-az%d", zone[len(zone)-1]-'a'+1)
}

func describeAvailabilityZones(q *request, d *document) *Error {
	q.wrongAccount = false // Every account has the zones.
	layout := q.Layout()
	zones := layout.Zones
	for _, subnet := range q.subnets() {
		if !slices.Contains(zones, subnet.Zone) {
			zones = append(zones, subnet.Zone)
		}
	}
	return listing[string]{
		set: "availabilityZoneInfo", idParam: "ZoneName", noun: "zone", notFound: "InvalidParameterValue",
		id: func(zone string) string { return zone },
		filters: map[string]func(string) []string{
			"zone-name":   one,
			"zone-id":     func(zone string) []string { return one(zoneID(zone)) },
			"region-name": func(string) []string { return one(layout.Region) },
		},
	}.serve(q, d, zones, func(zone string) {
		d.text("zoneName", zone)
		d.text("zoneId", zoneID(zone))
		d.text("zoneState", "available")
		d.text("zoneType", "availability-zone")
		d.text("regionName", layout.Region)
	})
}

func describeVPCs(q *request, d *document) *Error {
	return listing[Network]{
		set: "vpcSet", idParam: "VpcId", noun: "vpc", notFound: "InvalidVpcID.NotFound", maxPage: 1000,
		id:      func(n Network) string { return n.ID },
		filters: map[string]func(Network) []string{"vpc-id": func(n Network) []string { return one(n.ID) }},
	}.serve(q, d, q.networks, func(n Network) {
		d.text("vpcId", n.ID)
		d.text("ownerId", n.Project)
		d.text("state", "available")
		v4, v6 := byFamily(n.Ranges)
		writeBlocks(d, v4, v6)
		writeAssociations(d, "cidrBlock", v4)
	})
}

// writeBlocks writes the first IPv4 block and every IPv6 one.
func writeBlocks(d *document, v4, v6 []string) {
	if len(v4) > 0 {
		d.text("cidrBlock", v4[0])
	}
	writeAssociations(d, "ipv6CidrBlock", v6)
}

func writeAssociations(d *document, kind string, blocks []string) {
	list(d, kind+"AssociationSet", blocks, func(block string) {
		d.text(kind, block)
		d.element(kind+"State", func() { d.text("state", "associated") })
	})
}

type placedSubnet struct {
	Subnet
	network string
}

func (m *model) subnets() (subnets []placedSubnet) {
	for _, network := range m.networks {
		for _, subnet := range network.Subnets {
			subnets = append(subnets, placedSubnet{subnet, network.ID})
		}
	}
	return subnets
}

func describeSubnets(q *request, d *document) *Error {
	return listing[placedSubnet]{
		set: "subnetSet", idParam: "SubnetId", noun: "subnet", notFound: "InvalidSubnetID.NotFound", maxPage: 1000,
		id:   func(s placedSubnet) string { return s.ID },
		tags: func(placedSubnet) map[string]string { return nil },
		filters: map[string]func(placedSubnet) []string{
			"subnet-id":         func(s placedSubnet) []string { return one(s.ID) },
			"vpc-id":            func(s placedSubnet) []string { return one(s.network) },
			"availability-zone": func(s placedSubnet) []string { return one(s.Zone) },
		},
	}.serve(q, d, q.subnets(), func(s placedSubnet) {
		d.text("subnetId", s.ID)
		d.text("vpcId", s.network)
		d.text("state", "available")
		d.text("availabilityZone", s.Zone)
		d.text("availabilityZoneId", zoneID(s.Zone))
		v4, v6 := byFamily(s.Ranges)
		writeBlocks(d, v4, v6)
	})
}
