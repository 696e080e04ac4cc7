package mockcloud

import (
	"bytes"
	"encoding/xml"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"time"
)

// document builds an XML reply. It uses no reflection, because replies that
// list thousands of VMs share their CPU with the program being measured.
type document struct{ bytes.Buffer }

func (d *document) tag(opening, name string) {
	d.WriteString(opening)
	d.WriteString(name)
	d.WriteByte('>')
}

func (d *document) element(name string, content func()) {
	d.tag("<", name)
	content()
	d.tag("</", name)
}

// text leaves an empty value out.
func (d *document) text(name, value string) {
	if value != "" {
		d.element(name, func() { _ = xml.EscapeText(d, []byte(value)) })
	}
}

func (d *document) flag(name string, value bool)  { d.text(name, strconv.FormatBool(value)) }
func (d *document) number(name string, value int) { d.text(name, strconv.Itoa(value)) }

func (d *document) address(name string, value netip.Addr) {
	if value.IsValid() {
		d.text(name, value.String())
	}
}

func (d *document) time(name string, value time.Time) {
	d.text(name, value.UTC().Format("2006-01-02T15:04:05.000Z"))
}

func (d *document) tags(tags map[string]string) {
	list(d, "tagSet", slices.Sorted(maps.Keys(tags)), func(key string) {
		d.text("key", key)
		d.element("value", func() { _ = xml.EscapeText(d, []byte(tags[key])) })
	})
}

func list[T any](d *document, name string, items []T, write func(T)) {
	d.element(name, func() {
		for _, item := range items {
			d.element("item", func() { write(item) })
		}
	})
}
