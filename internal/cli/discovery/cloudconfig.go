package discovery

import (
	"cmp"
	"fmt"
	"reflect"
	"strings"

	"github.com/routegate/routegate/internal/cloudconfig"
)

// cloudConfig has the keys that the filter knows, on AWS and on GCE. Any other
// key is left out, so a key that a backend gains later is safe too.
type cloudConfig struct {
	Global struct {
		// These say which cluster and network this is. The backends refuse a region or a zone that could name another host.
		Zone, Region, VPC, RouteTableID, KubernetesClusterID, KubernetesClusterTag string

		NodeIPFamilies []string
		Project        string `gcfg:"project-id"`
		NetworkProject string `gcfg:"network-project-id"`
		Network        string `gcfg:"network-name"`
		LocalZone      string `gcfg:"local-zone"`
		StackType      string `gcfg:"stack-type"`
		SecondaryRange string `gcfg:"secondary-range-name"`
		// A switch can stand without "=", and then has no line number. It comes last, so that it takes no other key's line.
		Multizone, Regional bool

		// These choose where credentials are sent, as ServiceOverride does.
		RoleARN  string `filter:"leave-out"`
		TokenURL string `gcfg:"token-url" filter:"leave-out"`
		Endpoint string `gcfg:"api-endpoint" filter:"leave-out"`
	}
	ServiceOverride map[string]*struct{}
}

// FilterCloudConfig writes a new cloud config from the harmless keys of this one. It also
// returns the keys that it left out because they choose where the operator's credentials go.
func FilterCloudConfig(name string, content []byte) (filtered []byte, leftOut []string, err error) {
	var config cloudConfig
	file, err := cloudconfig.Read(name, content, &config)
	if err != nil {
		return nil, nil, err
	}
	lines := []string{"[global]"}
	for field, value := range reflect.ValueOf(config.Global).Fields() {
		key, text := cmp.Or(field.Tag.Get("gcfg"), field.Name), fmt.Sprint(value)
		if list, ok := value.Interface().([]string); ok {
			text = strings.Join(list, ",")
		}
		switch {
		case value.IsZero(), key == "token-url" && text == "nil": // That asks for default credentials.
		case field.Tag.Get("filter") == "leave-out":
			leftOut = append(leftOut, key)
		default:
			// The key stays on its line, so that a backend's errors name the right one.
			number := cmp.Or(file.Line("global", key), len(lines)+1)
			lines = append(lines, make([]string, max(0, number-len(lines)))...)
			lines[number-1] = fmt.Sprintf("%s=%q", key, text)
		}
	}
	if len(config.ServiceOverride) > 0 {
		leftOut = append(leftOut, "ServiceOverride")
	}
	return []byte(strings.Join(lines, "\n")), leftOut, nil
}
