#!/usr/bin/env bash
# Renders the plain YAML in manifests/ from the chart.
set -euo pipefail
cd "$(dirname "$0")/../manifests"

render() {
  local file=$1 cloud=$2 load_balancers=$3 purpose=$4 yaml
  yaml=$(helm template routegate chart --namespace kube-system --skip-tests \
    --set "cloud=$cloud,loadBalancers=$load_balancers" \
    --set clusterCIDR=10.244.0.0/16,image.repository=registry.example/routegate)
  cat >"$file" <<END
# Generated from the chart by \`make generate\`. DO NOT EDIT.
# routegate on $cloud, $purpose.
# In your copy, set the image, --cluster-name and --cluster-cidr: see docs/getting-started/install.md.
$(grep -v -e '^# Source: ' -e '^$' <<<"$yaml")
END
}

for cloud in aws gce; do
  render "$cloud.yaml" "$cloud" none "in place of the vendor's manager, with no load balancers"
  render "$cloud-beside-vendor.yaml" "$cloud" vendor "beside a vendor's manager that keeps the load balancers"
done
