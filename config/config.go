// Package config embeds the shipped manifests, so that `holdpoint dev` needs no checkout.
package config

import "embed"

// Manifests are the CRDs, the roles and the webhook configurations.
//
//go:embed crd/bases/*.yaml namespace/namespace.yaml rbac/manager.yaml rbac/role.yaml rbac/user_roles.yaml webhook/manifests.yaml
var Manifests embed.FS
