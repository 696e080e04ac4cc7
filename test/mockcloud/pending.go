package mockcloud

import "net/http"

type operations struct{}

func newOperations() operations { return operations{} }

func (c *Cloud) serveQuery(w http.ResponseWriter, r *http.Request)       { http.NotFound(w, r) }
func (c *Cloud) serveIMDS(w http.ResponseWriter, r *http.Request)        { http.NotFound(w, r) }
func (c *Cloud) serveCompute(w http.ResponseWriter, r *http.Request)     { http.NotFound(w, r) }
func (c *Cloud) serveGCEMetadata(w http.ResponseWriter, r *http.Request) { http.NotFound(w, r) }
