// Package textfile reads small text files however an editor has saved them.
package textfile

import (
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxSize = 1 << 20

// Joining two files leaves a byte-order mark in the middle, and DOS tools end a file with Ctrl-Z.
// Text that is pasted from a web page brings odd spaces along.
var cleanUp = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\ufeff", "", "\x1a", "", "\u00a0", " ", "\u200b", "")

// Read turns up to 1 MiB of UTF-8, or of UTF-16 with its byte-order mark, into text with LF line ends.
// Bytes in any other encoding are left for the caller's parser to refuse.
// If content is not nil, it is read in place of the file, and path only names it in errors.
func Read(path string, content []byte) (string, error) {
	if content == nil {
		file, err := os.Open(path)
		if err != nil {
			return "", err
		}
		defer func() { _ = file.Close() }()
		if content, err = io.ReadAll(io.LimitReader(file, maxSize+1)); err != nil {
			return "", err
		}
	}
	if len(content) > maxSize {
		return "", fmt.Errorf("%s: the file is over 1 MiB: check that this is the right path", path)
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	return cleanUp.Replace(string(text)), err
}
