package mockcloud

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"
)

var stsActions = map[Op]action{
	"AssumeRole":        assumeRole,
	"GetCallerIdentity": getCallerIdentity,
}

// stsCodes has STS's words for the refusals that EC2 words otherwise.
var stsCodes = map[string]Error{
	"UnauthorizedOperation": {Status: http.StatusForbidden, Code: "AccessDenied"},
	"RequestExpired":        {Status: http.StatusForbidden, Code: "ExpiredToken"},
	"RequestLimitExceeded":  {Status: http.StatusBadRequest, Code: "Throttling"},
}

func (c *Cloud) serveSTS(w http.ResponseWriter, r *http.Request, call Call, handle action) {
	var permissions []string
	if call.Op == "AssumeRole" {
		permissions = one("sts:AssumeRole")
	}
	var body document
	q := c.admit(r, call, permissions...)
	if err := q.run(func() *Error { return handle(q, &body) }); err != nil {
		if reworded, ok := stsCodes[err.Code]; ok {
			reworded.Message = err.Message
			err = &reworded
		}
		writeQueryError(w, err, "<ErrorResponse><Error><Type>Sender</Type>%s</Error><RequestId>%s</RequestId></ErrorResponse>")
		return
	}
	w.Header().Set("Content-Type", "text/xml")
	_, _ = fmt.Fprintf(w, `<%[1]sResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/"><%[1]sResult>%[2]s</%[1]sResult>`+
		`<ResponseMetadata><RequestId>%[3]s</RequestId></ResponseMetadata></%[1]sResponse>`, call.Op, body.String(), requestID)
}

// assumeRole hands out a new key each time, which starts with "ASIAROLE".
func assumeRole(q *request, d *document) *Error {
	form := q.call.Params
	role := form.Get("RoleArn")
	if !strings.HasPrefix(role, "arn:") || form.Get("RoleSessionName") == "" {
		return badRequest("ValidationError", "RoleArn must be an ARN, and RoleSessionName must be set")
	}
	lifetime := time.Hour
	if seconds, err := strconv.Atoi(form.Get("DurationSeconds")); err == nil {
		lifetime = time.Duration(seconds) * time.Second
	}
	d.element("Credentials", func() {
		d.text("AccessKeyId", "ASIAROLE"+strconv.Itoa(q.nextSerial()))
		d.text("SecretAccessKey", "mock")
		d.text("SessionToken", "mock")
		d.time("Expiration", time.Now().Add(lifetime))
	})
	d.element("AssumedRoleUser", func() {
		d.text("Arn", role+"/"+form.Get("RoleSessionName"))
		d.text("AssumedRoleId", "AROAMOCK:"+form.Get("RoleSessionName"))
	})
	return nil
}

func getCallerIdentity(q *request, d *document) *Error {
	account := awsAccount
	if q.wrongAccount {
		account = "210987654321"
	}
	d.text("Account", account)
	d.text("Arn", "arn:aws:iam::"+account+":user/mock")
	d.text("UserId", q.call.Credential)
	return nil
}
