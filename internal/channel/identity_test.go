package channel

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/seeded"
)

func TestNoMappingGivesASystemName(t *testing.T) {
	part := rapid.SampledFrom([]string{"", "sys", "tem:", "system:", "system:admin", "admin", "@example.com", "x"})
	name := rapid.Custom(func(t *rapid.T) string { return part.Draw(t, "a") + part.Draw(t, "b") + part.Draw(t, "c") })
	seeded.Check(t, func(t *rapid.T) {
		identities := v1alpha1.Identities{
			ByEmail:     &v1alpha1.ByEmail{Domains: []string{"example.com"}, UsernamePrefix: part.Draw(t, "email prefix")},
			ByID:        &v1alpha1.ByID{UsernamePrefix: part.Draw(t, "id prefix"), Groups: []string{part.Draw(t, "group")}},
			SlackGroups: []v1alpha1.MappedGroup{{ID: "S1", Group: part.Draw(t, "slack group")}},
		}
		id := name.Draw(t, "sender")
		who, mapped := Identify(identities, Sender{ID: id, Email: id, SlackGroups: []string{"S1"}})
		if mapped == (who.Username == "") || slices.ContainsFunc(append(who.Groups, who.Username), func(s string) bool { return strings.HasPrefix(s, "system:") }) {
			t.Fatalf("%q became %+v, %v", id, who, mapped)
		}
	})
}

func TestAnAddressCountsOnlyInItsOwnDomain(t *testing.T) {
	identities := v1alpha1.Identities{ByEmail: &v1alpha1.ByEmail{Domains: []string{"Example.com"}}}
	for email, want := range map[string]string{
		"Kim@example.COM": "kim@example.com", "kim@sub.example.com": "", "kim@example.com@evil.example": "", "kim@evil.example@example.com": "",
		"@example.com": "", "\u212aim@example.com": "", "kim\n@example.com": "",
	} {
		if who, _ := Identify(identities, Sender{ID: "U1", Email: email}); who.Username != want {
			t.Errorf("%q became %q, want %q", email, who.Username, want)
		}
	}
}
