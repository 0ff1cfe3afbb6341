package cluster

import (
	"context"
	"net"
	"net/netip"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/net/dns/dnsmessage"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// serveDNS answers for Services, in place of the DNS that hack/one-node has no image for.
func serveDNS(address string, services client.Reader) {
	ctx := context.Background()
	socket, err := (&net.ListenConfig{}).ListenPacket(ctx, "udp", address)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(socket.Close)
	go func() {
		for packet := make([]byte, 1500); ; {
			size, asker, err := socket.ReadFrom(packet)
			if err != nil {
				return
			}
			var message dnsmessage.Message
			if message.Unpack(packet[:size]) != nil || len(message.Questions) != 1 {
				continue
			}
			question, service := message.Questions[0], &corev1.Service{}
			message.Response, message.RecursionAvailable, message.Additionals = true, true, nil
			parts := strings.Split(strings.TrimSuffix(question.Name.String(), ".svc.cluster.local."), ".")
			if len(parts) != 2 || services.Get(ctx, client.ObjectKey{Namespace: parts[1], Name: parts[0]}, service) != nil {
				message.RCode = dnsmessage.RCodeNameError
			} else if question.Type == dnsmessage.TypeA {
				message.Answers = []dnsmessage.Resource{{
					Header: dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class},
					Body:   &dnsmessage.AResource{A: netip.MustParseAddr(service.Spec.ClusterIP).As4()},
				}}
			}
			answer, _ := message.Pack()
			_, _ = socket.WriteTo(answer, asker)
		}
	}()
}
