// Package aws is the backend for EC2 and VPC route tables. Importing it
// registers the cloud provider "aws".
//
// It reads the cloud config and cluster tags of cloud-provider-aws, and works
// under that manager's IAM policy. See docs/reference/aws.md.
package aws
