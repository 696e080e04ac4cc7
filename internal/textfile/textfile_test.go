package textfile

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"
)

const byteOrderMark = "\ufeff"

func encode(order binary.AppendByteOrder, text string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func write(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestEverySpellingGivesTheSameText(t *testing.T) {
	const want = "[Global]\n\tname = Zürich 東京 🙂\n\n"
	crlf := strings.ReplaceAll(want, "\n", "\r\n")
	for name, content := range map[string]string{
		"plain":        want,
		"mark":         byteOrderMark + want,
		"two marks":    byteOrderMark + byteOrderMark + want,
		"joined files": strings.Replace(crlf, "\t", byteOrderMark+"\t", 1),
		"CRLF":         crlf,
		"CR":           strings.ReplaceAll(want, "\n", "\r"),
		"Ctrl-Z":       crlf + "\x1a",
		"UTF-16LE":     encode(binary.LittleEndian, byteOrderMark+crlf),
		"UTF-16BE":     encode(binary.BigEndian, byteOrderMark+want),
	} {
		if got, err := Read(write(t, content), nil); got != want || err != nil {
			t.Errorf("%s: Read = %q, %v; want %q", name, got, err, want)
		}
	}
}

func TestSizesUpToTheLimitAreRead(t *testing.T) {
	for _, size := range []int{0, maxSize} {
		if got, err := Read(write(t, strings.Repeat("a", size)), nil); len(got) != size || err != nil {
			t.Errorf("Read of %d bytes = %d bytes, %v", size, len(got), err)
		}
	}
}

func TestRefusalsNameTheFile(t *testing.T) {
	huge := write(t, "")
	if err := os.Truncate(huge, 1<<36); err != nil {
		t.Fatal(err)
	}
	for name, tc := range map[string]struct{ path, want string }{
		"one byte too many": {write(t, strings.Repeat("a", maxSize+1)), "over 1 MiB"},
		"64 GiB":            {huge, "over 1 MiB"},
		"folder":            {t.TempDir(), "directory"},
	} {
		_, err := Read(tc.path, nil)
		if err == nil || !strings.Contains(err.Error(), tc.path) || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%s: Read = %v, want the path and %q", name, err, tc.want)
		}
	}
}

func TestMissingFileKeepsItsCause(t *testing.T) {
	path := filepath.Join(t.TempDir(), "absent")
	if _, err := Read(path, nil); !errors.Is(err, fs.ErrNotExist) || strings.Count(err.Error(), path) != 1 {
		t.Errorf("Read = %v, want fs.ErrNotExist with the path once", err)
	}
}
