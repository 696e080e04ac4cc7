// Package textfile reads small text files however an editor has saved them.
package textfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

const (
	maxSize       = 1 << 20
	byteOrderMark = "\ufeff"
)

var (
	errTooLarge = errors.New("the file is over 1 MiB: check that this is the right path")
	errBinary   = errors.New("the file is not text: check the path, or save it as UTF-8")

	// A mark at the start of a later line comes from joining two files.
	lineEnds = strings.NewReplacer("\r\n"+byteOrderMark, "\n", "\n"+byteOrderMark, "\n", "\r\n", "\n", "\r", "\n")
)

// Read returns the file's text as UTF-8 with LF line ends and no byte-order
// mark. It takes UTF-8 and UTF-16, and refuses binary files and those over 1 MiB.
func Read(path string) (string, error) {
	data, err := readBounded(path)
	if err != nil {
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err
		}
		return "", fmt.Errorf("%s: %w", path, err)
	}
	text, err := decode(data)
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	text = lineEnds.Replace(strings.TrimLeft(text, byteOrderMark))
	number := 0
	for line := range strings.Lines(text) {
		number++
		if !utf8.ValidString(line) {
			return "", fmt.Errorf("%s:%d: the line is neither UTF-8 nor UTF-16: save the file as UTF-8", path, number)
		}
	}
	return text, nil
}

// readBounded does not trust the file's size, which a pipe does not have.
func readBounded(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, maxSize+1))
	if len(data) > maxSize {
		return nil, errTooLarge
	}
	return data, err
}

func decode(data []byte) (string, error) {
	text := string(data)
	if order := utf16Order(data); order != nil {
		units := make([]uint16, len(data)/2)
		if _, err := binary.Decode(data, order, units); err != nil || len(data)%2 != 0 {
			return "", errBinary
		}
		text = string(utf16.Decode(units))
		if strings.ContainsRune(text, unicode.ReplacementChar) {
			return "", errBinary
		}
	}
	// DOS tools end a file with Ctrl-Z.
	text = strings.TrimSuffix(text, "\x1a")
	if strings.ContainsFunc(text, func(r rune) bool { return r < ' ' && !unicode.IsSpace(r) }) {
		return "", errBinary
	}
	return text, nil
}

// utf16Order returns nil for data that is not UTF-16. Without a mark, the zero
// bytes of ASCII characters give the order away; UTF-8 text has none.
func utf16Order(data []byte) binary.ByteOrder {
	var zeros [2]int
	for i, b := range data {
		if b == 0 {
			zeros[i%2]++
		}
	}
	switch {
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}):
		return binary.LittleEndian
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}):
		return binary.BigEndian
	case zeros[1] > zeros[0] && zeros[1] > len(data)/8:
		return binary.LittleEndian
	case zeros[0] > zeros[1] && zeros[0] > len(data)/8:
		return binary.BigEndian
	}
	return nil
}
