// How lwIP is built. It is used as a protocol engine only: ports, listeners, buffers and timers are
// netstack/stack's.
#pragma once

#define NO_SYS 1
#define SYS_LIGHTWEIGHT_PROT 0
#define LWIP_TIMERS 0
#define LWIP_NETCONN 0
#define LWIP_SOCKET 0
#define LWIP_STATS 0

// With pools, running out would make lwIP kill connections of its own choosing.
#define MEM_LIBC_MALLOC 1
#define MEMP_MEM_MALLOC 1
#define MEM_ALIGNMENT 8

#define LWIP_SINGLE_NETIF 1
#define LWIP_ARP 0
#define IP_FRAG 0
#define IP_REASSEMBLY 0
#define LWIP_IPV6 1
#define LWIP_IPV6_FRAG 0
#define LWIP_IPV6_REASS 0
#define LWIP_IPV6_MLD 0
#define LWIP_IPV6_AUTOCONFIG 0
#define LWIP_IPV6_SEND_ROUTER_SOLICIT 0
#define LWIP_ICMP6_HL 64
#define IP_DEFAULT_TTL 64

// No packet of lwIP's leaves memory. ICMP keeps its checksums, since ping is shown them.
#define CHECKSUM_GEN_IP 0
#define CHECKSUM_GEN_TCP 0
#define CHECKSUM_GEN_UDP 0
#define CHECKSUM_CHECK_IP 0
#define CHECKSUM_CHECK_TCP 0
#define CHECKSUM_CHECK_UDP 0

// lwIP's 16-bit arithmetic allows no segment over 16382 bytes.
#define TCP_MSS 16000
#define LWIP_WND_SCALE 1
#define TCP_RCV_SCALE 3
#define TCP_WND (256 * 1024)
#define TCP_SND_BUF TCP_WND
#define TCP_SNDLOWAT 1
// A segment is made only when it can leave at once, so there is nothing to add to it later.
#define TCP_OVERSIZE 0
// It is shown segments in order, and their data is only borrowed, so lwIP must keep none.
#define TCP_QUEUE_OOSEQ 0

#define LWIP_HOOK_TCP_ISN(local_ip, local_port, remote_ip, remote_port) cordon_lwip_random()
// Otherwise lwIP has no route to 127.0.0.0/8.
#define LWIP_HOOK_IP4_ROUTE_SRC(source, destination) netif_default
