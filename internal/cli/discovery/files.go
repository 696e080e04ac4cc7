package discovery

import (
	"context"
	"fmt"
	"path"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// File is where a file in a manager's container comes from. If it is in the
// image, or on another kind of volume, only Path is set.
type File struct {
	// Path is the file's name inside the container.
	Path     string
	HostPath string
	// Key is in ConfigMap or Secret, of Namespace.
	Namespace, ConfigMap, Secret, Key string
}

// File locates the file that a flag names. It returns nil if the flag names none.
func (m *Manager) File(flag string) *File {
	if m.Flag(flag) == "" {
		return nil
	}
	file := &File{Path: path.Clean(m.Flag(flag)), Namespace: m.Namespace}
	mount, inside := innermostMount(m.Container.VolumeMounts, file.Path)
	for _, volume := range m.Pod.Volumes {
		if volume.Name == mount.Name {
			file.locate(volume.VolumeSource, path.Join(mount.SubPath, inside))
		}
	}
	return file
}

// innermostMount also returns the file's path below the mount, which is empty if the file itself is mounted.
func innermostMount(mounts []v1.VolumeMount, file string) (found v1.VolumeMount, inside string) {
	for _, mount := range mounts {
		rest, ok := strings.CutPrefix(file+"/", path.Clean(mount.MountPath)+"/")
		if ok && len(mount.MountPath) > len(found.MountPath) {
			found, inside = mount, strings.TrimSuffix(rest, "/")
		}
	}
	return found, inside
}

func (f *File) locate(volume v1.VolumeSource, name string) {
	switch {
	case volume.HostPath != nil:
		f.HostPath = path.Join(volume.HostPath.Path, name)
	case volume.ConfigMap != nil:
		f.match(volume.ConfigMap.Name, "", volume.ConfigMap.Items, name)
	case volume.Secret != nil:
		f.match("", volume.Secret.SecretName, volume.Secret.Items, name)
	case volume.Projected != nil:
		for _, source := range volume.Projected.Sources {
			if source.ConfigMap != nil {
				f.match(source.ConfigMap.Name, "", source.ConfigMap.Items, name)
			} else if source.Secret != nil {
				f.match("", source.Secret.Name, source.Secret.Items, name)
			}
		}
	}
}

// match takes a source that lists the file by name, or else the first that mounts all of its keys.
func (f *File) match(configMap, secret string, items []v1.KeyToPath, name string) {
	if len(items) == 0 && f.Key == "" {
		f.ConfigMap, f.Secret, f.Key = configMap, secret, name
	}
	for _, item := range items {
		if path.Clean(item.Path) == name {
			f.ConfigMap, f.Secret, f.Key = configMap, secret, item.Key
		}
	}
}

func (f *File) String() string {
	switch {
	case f.ConfigMap != "":
		return fmt.Sprintf("%s in ConfigMap %s/%s", f.Key, f.Namespace, f.ConfigMap)
	case f.Secret != "":
		return fmt.Sprintf("%s in Secret %s/%s", f.Key, f.Namespace, f.Secret)
	case f.HostPath != "":
		return "host path " + f.HostPath
	}
	return f.Path + " in the container"
}

// Readable reports whether the API server has the file.
func (f *File) Readable() bool { return f.Key != "" }

// Read fetches the file from the API server. It never opens a file of this machine.
// The content is never nil.
func (f *File) Read(ctx context.Context, client kubernetes.Interface) ([]byte, error) {
	var files map[string][]byte
	switch {
	case f.ConfigMap != "":
		configMap, err := client.CoreV1().ConfigMaps(f.Namespace).Get(ctx, f.ConfigMap, metav1.GetOptions{})
		if err != nil {
			return nil, fmt.Errorf("%s is unreadable: %w", f, err)
		}
		if text, ok := configMap.Data[f.Key]; ok {
			return []byte(text), nil
		}
		files = configMap.BinaryData
	case f.Secret != "":
		secret, err := client.CoreV1().Secrets(f.Namespace).Get(ctx, f.Secret, metav1.GetOptions{})
		if err != nil {
			return nil, fmt.Errorf("%s is unreadable: %w", f, err)
		}
		files = secret.Data
	default:
		return nil, fmt.Errorf("%s is unreadable from here", f)
	}
	if content, ok := files[f.Key]; ok {
		return append([]byte{}, content...), nil
	}
	return nil, fmt.Errorf("there is no %s", f)
}
