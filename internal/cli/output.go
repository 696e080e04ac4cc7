package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/routegate/routegate/internal/sanitize"
)

const (
	green  = "32"
	yellow = "33"
	red    = "31"
	bold   = "1"
)

// colours holds the words that stand out in a table.
var colours = map[string]string{
	"ok": green, "open": green, "create": green, "allocate": green, "done": green,
	"warning": yellow, "unchecked": yellow, "unknown": yellow, "replace": yellow, "forward": yellow, "kept": yellow,
	"failed": red, "broken": red, "closed": red, "close": red, "delete": red,
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}

// printer collects a report's text, with its control characters escaped.
type printer struct {
	text   strings.Builder
	colour bool
}

func printReport(out io.Writer, r report, format string) error {
	if format == "json" {
		return printJSON(out, r)
	}
	p := printer{colour: isTerminal(out) && os.Getenv("NO_COLOR") == ""}
	r.print(&p)
	_, err := io.WriteString(out, p.text.String())
	return err
}

func (p *printer) paint(text, colour string) string {
	if !p.colour || colour == "" {
		return text
	}
	return "\x1b[" + colour + "m" + text + "\x1b[0m"
}

func (p *printer) linef(format string, args ...any) {
	p.text.WriteString(sanitize.Text(fmt.Sprintf(format, args...)) + "\n")
}

// warnings leave the exit code as it is.
type warnings []string

// addError adds nothing for a nil error.
func (w *warnings) addError(text string, err error) {
	if err != nil {
		*w = append(*w, text+": "+err.Error())
	}
}

func (w warnings) print(p *printer) {
	for _, warning := range w {
		p.linef("Warning: %s", warning)
	}
}

// maxColumnWidth keeps one huge cell from padding every other row to its size.
// A kubelet can write a megabyte into its Node's condition or provider ID.
const maxColumnWidth = 200

// table prints the rows under their title and header, and nothing if there are none.
func (p *printer) table(title, header string, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	if title != "" {
		p.text.WriteString(p.paint(sanitize.Text(title), bold) + "\n")
	}
	rows = append([][]string{strings.Split(header, "|")}, rows...)
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i := range row {
			row[i] = sanitize.Text(row[i])
			if width := utf8.RuneCountInString(row[i]); width <= maxColumnWidth {
				widths[i] = max(widths[i], width)
			}
		}
	}
	for _, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			line.WriteString(p.paint(cell, colours[cell]) + strings.Repeat(" ", max(0, widths[i]-utf8.RuneCountInString(cell))+2))
		}
		p.text.WriteString(strings.TrimRight(line.String(), " ") + "\n")
	}
	p.text.WriteString("\n")
}

// mapSlice never returns nil, which JSON would show as null.
func mapSlice[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

func countBy[T any, K comparable](items []T, key func(T) K) map[K]int {
	counts := map[K]int{}
	for _, item := range items {
		counts[key(item)]++
	}
	return counts
}

// printJSON also escapes what JSON allows and a terminal would act on.
func printJSON(w io.Writer, r report) error {
	data, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(w, unprintable.ReplaceAllStringFunc(string(data), func(text string) (escaped string) {
		for _, unit := range utf16.Encode([]rune(text)) {
			escaped += fmt.Sprintf(`\u%04x`, unit)
		}
		return escaped
	}))
	return err
}

// progress says what is going on: on one changing line on a terminal, and elsewhere only when work is long.
type progress struct {
	out      io.Writer
	terminal bool

	mu   sync.Mutex
	last time.Time
}

func (p *progress) sayf(format string, args ...any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	text := fmt.Sprintf(format, args...)
	if p.terminal {
		_, _ = fmt.Fprint(p.out, "\r\x1b[K", text, "...")
	} else if time.Since(p.last) >= 5*time.Second {
		p.last = time.Now()
		_, _ = fmt.Fprintln(p.out, text)
	}
}

// notef prints a line that stays.
func (p *progress) notef(format string, args ...any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.clear()
	_, _ = fmt.Fprintln(p.out, sanitize.Text(fmt.Sprintf(format, args...)))
}

func (p *progress) clear() {
	if p.terminal {
		_, _ = fmt.Fprint(p.out, "\r\x1b[K")
	}
}
