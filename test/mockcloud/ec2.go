package mockcloud

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
)

const requestID = "00000000-0000-4000-8000-000000000000"

// action answers one call of AWS's query protocol, with the model locked.
type action func(*request, *document) *Error

var ec2Actions = map[Op]action{
	"DescribeInstances":               describeInstances,
	"DescribeInstanceTopology":        describeInstanceTopology,
	"DescribeNetworkInterfaces":       describeNetworkInterfaces,
	"DescribeRouteTables":             describeRouteTables,
	"DescribeAvailabilityZones":       describeAvailabilityZones,
	"DescribeVpcs":                    describeVPCs,
	"DescribeSubnets":                 describeSubnets,
	"CreateRoute":                     createRoute,
	"ReplaceRoute":                    replaceRoute,
	"DeleteRoute":                     deleteRoute,
	"ModifyInstanceAttribute":         modifyInstanceAttribute,
	"ModifyNetworkInterfaceAttribute": modifyNetworkInterfaceAttribute,
	"RunInstances":                    runInstances,
	"StartInstances":                  changeState(Running),
	"StopInstances":                   changeState(Stopped),
	"TerminateInstances":              changeState(Terminated),
}

func (c *Cloud) serveQuery(w http.ResponseWriter, r *http.Request) {
	if err := r.ParseForm(); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	call := c.queryCall(r.Form)
	if handle, ok := stsActions[call.Op]; ok {
		c.serveSTS(w, r, call, handle)
		return
	}
	var body document
	w.Header().Set("X-Amzn-Requestid", requestID)
	q := c.admit(r, call, "ec2:"+string(call.Op))
	err := q.run(func() *Error {
		handle, ok := ec2Actions[call.Op]
		switch {
		case !ok:
			return badRequest("InvalidAction", "%s", notImplemented("the action "+strconv.Quote(string(call.Op))))
		case call.DryRun:
			return errorf(http.StatusPreconditionFailed, "DryRunOperation", "Request would have succeeded, but DryRun flag is set.")
		}
		return handle(q, &body)
	})
	if err != nil {
		writeQueryError(w, err, "<Response><Errors><Error>%s</Error></Errors><RequestID>%s</RequestID></Response>")
		return
	}
	w.Header().Set("Content-Type", "text/xml;charset=UTF-8")
	_, _ = fmt.Fprintf(w, `<?xml version="1.0" encoding="UTF-8"?>`+"\n"+
		`<%sResponse xmlns="http://ec2.amazonaws.com/doc/2016-11-15/"><requestId>%s</requestId>`, call.Op, requestID)
	_, _ = body.WriteTo(w)
	_, _ = io.WriteString(w, "</"+string(call.Op)+"Response>")
}

func (c *Cloud) queryCall(form url.Values) Call {
	call := Call{
		Op:     Op(form.Get("Action")),
		Params: form,
		Page:   parseCursor(form.Get("NextToken")).page,
		DryRun: form.Get("DryRun") == "true",
		Table:  form.Get("RouteTableId"),
		VMs:    members(form, "InstanceId"),
	}
	if prefix, err := netip.ParsePrefix(cmp.Or(form.Get("DestinationCidrBlock"), form.Get("DestinationIpv6CidrBlock"))); err == nil {
		call.Destination = prefix.Masked()
	}
	if id := form.Get("InstanceId"); id != "" {
		call.VMs = append(call.VMs, id)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if vm, _ := c.present().target(&Route{Interface: form.Get("NetworkInterfaceId")}); vm != nil {
		call.VMs = append(call.VMs, vm.ID)
	}
	for i, id := range call.VMs {
		if vm := c.present().vm(id); vm != nil {
			call.VMs[i] = vm.Name
			call.zones = append(call.zones, vm.Zone)
		}
	}
	return call
}

func writeQueryError(w http.ResponseWriter, err *Error, envelope string) {
	if intercepted(w, err) {
		return
	}
	var body document
	body.text("Code", err.Code)
	body.text("Message", err.Message)
	w.Header().Set("Content-Type", "text/xml;charset=UTF-8")
	w.WriteHeader(cmp.Or(err.Status, http.StatusBadRequest))
	_, _ = fmt.Fprintf(w, envelope, body.String(), requestID)
}

func badRequest(code, format string, args ...any) *Error {
	return errorf(http.StatusBadRequest, code, format, args...)
}

// members returns the values of name.1, name.2 and so on.
func members(form url.Values, name string) (values []string) {
	for i := 1; ; i++ {
		value, ok := form[name+"."+strconv.Itoa(i)]
		if !ok {
			return values
		}
		values = append(values, value[0])
	}
}
