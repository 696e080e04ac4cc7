# Stands in for gcloud, which is too large to install for two calls. It knows the two
# command lines of docs/reference/mockcloud.md, and reads the variables that gcloud would.
gcloud() {
  instances=zones/$CLOUDSDK_COMPUTE_ZONE/instances
  case $* in
  "compute instances create $4 --can-ip-forward")
    path=$instances body='{"name":"'$4'","canIpForward":true}' ;;
  "compute routes create $4 --network ${6-} --destination-range ${8-} --next-hop-instance ${10-}")
    path=global/routes body='{"name":"'$4'","network":"global/networks/'$6'","destRange":"'$8'","nextHopInstance":"'$instances/${10}'"}' ;;
  *) echo "the stand-in does not know: gcloud $*" && return 2 ;;
  esac
  curl -sSf --noproxy '*' --oauth2-bearer "$CLOUDSDK_AUTH_ACCESS_TOKEN" -d "$body" \
    "${CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE}projects/$CLOUDSDK_CORE_PROJECT/$path"
}
