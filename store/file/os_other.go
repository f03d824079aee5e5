//go:build !unix

package file

import (
	"errors"
	"io/fs"
	"syscall"
)

// isMine leaves the question to the access lists that the folder inherits.
func isMine(fs.FileInfo) bool { return true }

func isFull(err error) bool {
	const diskFull = syscall.Errno(112) // Windows's ERROR_DISK_FULL
	return errors.Is(err, diskFull)
}
