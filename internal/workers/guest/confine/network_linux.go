//go:build amd64 || arm64

package confine

import (
	"encoding/binary"
	"errors"
	"sync"

	"golang.org/x/sys/unix"
)

// OwnAddress is the box's, and its name server's. Without one beside loopback, many programs would look up no names.
const OwnAddress = "198.18.0.1"

var (
	ownAddress = [4]byte{198, 18, 0, 1}
	// namePrefix begins the addresses of provider.NameRange.
	namePrefix = [2]byte{198, 19}
)

const (
	loopbackIndex = 1
	// destinationAt is an offset in an IPv4 header.
	destinationAt = 16
	backlog       = 1024
)

// Network is the inner end of a box's way out. The box has no interface but loopback, on which every address is its own,
// so nothing here enforces anything: these sockets are simply all that the server listens to.
type Network struct {
	queries, strays int
	err             error

	// netfilter is opened early, since the system call filter forbids that.
	netfilter    int
	netfilterErr error
	once         sync.Once
	listener     int
	listenErr    error
}

// openNetwork does only what takes microseconds. A box in which it fails boots all the same, with no way out.
func openNetwork() *Network {
	n := &Network{}
	n.netfilter, n.netfilterErr = unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_NETFILTER)
	err := claimAllAddresses()
	if err == nil {
		n.queries, err = bound(unix.SOCK_DGRAM, 53)
	}
	if err == nil {
		n.strays, err = watchForStrays()
	}
	n.err = Fail(StepNamespaces, "set up the box's addresses", err)
	return n
}

// Sockets returns the DNS socket, and the one that sees connections to foreign addresses.
func (n *Network) Sockets() ([]int, error) { return []int{n.queries, n.strays}, n.err }

// Listener returns the socket that gets the connections to names. The first call makes it.
func (n *Network) Listener() ([]int, error) {
	n.once.Do(func() { n.listenErr = Fail(StepNamespaces, "divert connections with nftables", n.listen()) })
	return []int{n.listener}, n.listenErr
}

func (n *Network) listen() (err error) {
	if n.netfilterErr != nil {
		return n.netfilterErr
	}
	if n.listener, err = bound(unix.SOCK_STREAM, 0); err != nil {
		return err
	}
	address, err := unix.Getsockname(n.listener)
	if err = errors.Join(err, unix.SetsockoptInt(n.listener, unix.SOL_IP, unix.IP_TRANSPARENT, 1), unix.Listen(n.listener, backlog)); err != nil {
		return err
	}
	return tell(n.netfilter, diversion(uint16(address.(*unix.SockaddrInet4).Port))...)
}

func claimAllAddresses() error {
	socket, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	loopback := binary.NativeEndian.AppendUint32(nil, loopbackIndex)
	return tell(socket,
		message(unix.RTM_NEWADDR, create, []byte{unix.AF_INET, 32, 0, unix.RT_SCOPE_UNIVERSE}, loopback, attribute(unix.IFA_LOCAL, ownAddress[:]...)),
		message(unix.RTM_NEWROUTE, create,
			[]byte{unix.AF_INET, 0, 0, 0, unix.RT_TABLE_LOCAL, unix.RTPROT_BOOT, unix.RT_SCOPE_HOST, unix.RTN_LOCAL, 0, 0, 0, 0},
			attribute(unix.RTA_OIF, loopback...), attribute(unix.RTA_PREFSRC, ownAddress[:]...)),
	)
}

// bound shares the port with the box's own servers. So do the connections that it accepts, each of which holds the port
// that was dialed.
func bound(kind, port int) (int, error) {
	socket, err := unix.Socket(unix.AF_INET, kind|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return 0, err
	}
	return socket, errors.Join(unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1), unix.Bind(socket, &unix.SockaddrInet4{Addr: ownAddress, Port: port}))
}

// watchForStrays copies the packet that opens a connection to a foreign address. The kernel refuses that by itself.
func watchForStrays() (int, error) {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.IPPROTO_TCP)
	if err != nil {
		return 0, err
	}
	const flagsAt, syn, ack, headers = 13, 0x02, 0x10, 64
	drop := verdict(0)
	program := filter{
		{Code: unix.BPF_LDX | unix.BPF_B | unix.BPF_MSH}, // the length of the IP header
		{Code: unix.BPF_LD | unix.BPF_B | unix.BPF_IND, K: flagsAt},
		{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: syn | ack},
		jump(unix.BPF_JEQ, syn, 1, 0), drop,
		{Code: unix.BPF_LD | unix.BPF_B | unix.BPF_ABS, K: destinationAt}, jump(unix.BPF_JEQ, 127, 0, 1), drop,
		{Code: unix.BPF_LD | unix.BPF_H | unix.BPF_ABS, K: destinationAt}, jump(unix.BPF_JEQ, uint32(binary.BigEndian.Uint16(namePrefix[:])), 0, 1), drop,
		load(destinationAt), jump(unix.BPF_JEQ, binary.BigEndian.Uint32(ownAddress[:]), 0, 1), drop,
		verdict(headers),
	}
	return socket, unix.SetsockoptSockFprog(socket, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]})
}

// diversion is the nftables rule `ip daddr 198.19.0.0/16 meta l4proto tcp tproxy to 198.18.0.1:PORT`, in a chain at
// prerouting. A listener for each port would need no rule, but would clash with the box's own servers.
func diversion(port uint16) [][]byte {
	const (
		table, chain                            = "berth", "out"
		manglePriority                          = -150
		tproxyFamily, tproxyAddress, tproxyPort = 1, 2, 3
	)
	add := func(kind uint16, attributes ...[]byte) []byte {
		return message(unix.NFNL_SUBSYS_NFTABLES<<8|kind, create, append([][]byte{{unix.NFPROTO_IPV4, 0, 0, 0}}, attributes...)...)
	}
	step := func(name string, attributes ...[]byte) []byte {
		return nested(unix.NFTA_LIST_ELEM, text(unix.NFTA_EXPR_NAME, name), nested(unix.NFTA_EXPR_DATA, attributes...))
	}
	equals := func(value ...byte) []byte {
		return step("cmp", number(unix.NFTA_CMP_SREG, unix.NFT_REG_1), number(unix.NFTA_CMP_OP, unix.NFT_CMP_EQ),
			nested(unix.NFTA_CMP_DATA, attribute(unix.NFTA_DATA_VALUE, value...)))
	}
	set := func(register int32, value ...byte) []byte {
		return step("immediate", number(unix.NFTA_IMMEDIATE_DREG, register), nested(unix.NFTA_IMMEDIATE_DATA, attribute(unix.NFTA_DATA_VALUE, value...)))
	}
	batch := []byte{unix.AF_UNSPEC, 0, 0, unix.NFNL_SUBSYS_NFTABLES}
	return [][]byte{
		message(unix.NFNL_MSG_BATCH_BEGIN, 0, batch),
		add(unix.NFT_MSG_NEWTABLE, text(unix.NFTA_TABLE_NAME, table)),
		add(unix.NFT_MSG_NEWCHAIN, text(unix.NFTA_CHAIN_TABLE, table), text(unix.NFTA_CHAIN_NAME, chain), text(unix.NFTA_CHAIN_TYPE, "filter"),
			nested(unix.NFTA_CHAIN_HOOK, number(unix.NFTA_HOOK_HOOKNUM, unix.NF_INET_PRE_ROUTING), number(unix.NFTA_HOOK_PRIORITY, manglePriority))),
		add(unix.NFT_MSG_NEWRULE, text(unix.NFTA_RULE_TABLE, table), text(unix.NFTA_RULE_CHAIN, chain), nested(unix.NFTA_RULE_EXPRESSIONS,
			step("payload", number(unix.NFTA_PAYLOAD_DREG, unix.NFT_REG_1), number(unix.NFTA_PAYLOAD_BASE, unix.NFT_PAYLOAD_NETWORK_HEADER),
				number(unix.NFTA_PAYLOAD_OFFSET, destinationAt), number(unix.NFTA_PAYLOAD_LEN, int32(len(namePrefix)))),
			equals(namePrefix[:]...),
			step("meta", number(unix.NFTA_META_DREG, unix.NFT_REG_1), number(unix.NFTA_META_KEY, unix.NFT_META_L4PROTO)),
			equals(unix.IPPROTO_TCP),
			set(unix.NFT_REG_1, ownAddress[:]...),
			set(unix.NFT_REG_2, binary.BigEndian.AppendUint16(nil, port)...),
			step("tproxy", number(tproxyFamily, unix.NFPROTO_IPV4), number(tproxyAddress, unix.NFT_REG_1), number(tproxyPort, unix.NFT_REG_2)),
		)),
		message(unix.NFNL_MSG_BATCH_END, 0, batch),
	}
}
