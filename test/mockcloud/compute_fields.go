package mockcloud

import "strings"

// fieldMask is the "fields" parameter, parsed. A nil mask keeps everything.
type fieldMask map[string]fieldMask

// parseFields reads a list such as "items(name,warnings/code),nextPageToken".
func parseFields(text string) (mask fieldMask, ok bool) {
	if text == "" {
		return nil, true
	}
	mask = fieldMask{}
	rest, ok := mask.addList(strings.ReplaceAll(text, " ", ""))
	return mask, ok && rest == ""
}

func (m fieldMask) addList(text string) (rest string, ok bool) {
	for {
		if text, ok = m.addPath(text); !ok || !strings.HasPrefix(text, ",") {
			return text, ok
		}
		text = text[1:]
	}
}

func (m fieldMask) addPath(text string) (rest string, ok bool) {
	end := strings.IndexAny(text+",", ",/()")
	name, rest := text[:end], text[end:]
	if !strings.HasPrefix(rest, "/") && !strings.HasPrefix(rest, "(") {
		m[name] = nil
		return rest, name != ""
	}
	if m[name] == nil {
		m[name] = fieldMask{}
	}
	if rest[0] == '/' {
		return m[name].addPath(rest[1:])
	}
	rest, ok = m[name].addList(rest[1:])
	rest, closed := strings.CutPrefix(rest, ")")
	return rest, ok && closed
}

// prune removes from a reply whatever the mask leaves out.
func (m fieldMask) prune(reply object) {
	if m == nil {
		return
	}
	for name, value := range reply {
		inner, wanted := m[name]
		if !wanted {
			inner, wanted = m["*"]
		}
		if !wanted {
			delete(reply, name)
			continue
		}
		switch value := value.(type) {
		case object:
			inner.prune(value)
		case []object:
			for _, item := range value {
				inner.prune(item)
			}
		}
	}
}
