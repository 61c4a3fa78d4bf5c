package disk

import "golang.org/x/sys/windows"

func measureVolume(dir string) (Volume, error) {
	path, err := windows.UTF16PtrFromString(dir + `\`) // a network path needs the last backslash
	if err != nil {
		return Volume{}, err
	}
	var free, size uint64
	err = windows.GetDiskFreeSpaceEx(path, &free, &size, nil)
	return Volume{Size: int64(size), Free: int64(free)}, err
}
