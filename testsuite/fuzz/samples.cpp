#include "testsuite/fuzz/samples.hpp"

#include "diagnose/explain.hpp"
#include "dpm/port.hpp"
#include "engine/protocol.hpp"
#include "rpc/messages.hpp"
#include "testsuite/unit/history/records.hpp"
#include "testsuite/unit/planner/machines.hpp"

#include <map>

namespace moor::fuzz {
namespace {

std::string as_text(std::span<const std::byte> bytes)
{
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

template <class Payload>
std::string packet_sample(std::uint32_t sequence, channel::Kind kind, const Payload& payload)
{
    const channel::WireHeader header = {0, 1, sequence, 0, 0, kind, channel::wire_version};
    const std::string packet = as_text(std::as_bytes(std::span(&header, 1)).subspan(sizeof header.token)) +
                               as_text(std::as_bytes(std::span(&payload, 1)));
    return static_cast<char>(packet.size()) + packet;
}

} // namespace

std::string sample_for(std::string_view target)
{
    using namespace engine;
    const planner::NetworkChoice choice = plan::infiniband_cluster().choose();
    const std::map<std::string_view, std::string> samples = {
        {"connection", as_text(rpc::Packet(rpc::Abort{3, "text"}).bytes())},
        {"counts", "2(x3),1"},
        {"hosts", "a:2,n[01-03,07]"},
        {"log",
         history::format_record(history::record_of(1, {history::unplugged("n1"), history::unplugged("n2")}))},
        {"message", '\0' + as_text(encode(rpc::Hello{"n1", {0, 1}, 4}))},
        {"packets", packet_sample(0, protocol::rts, protocol::Rts{{{}, 1, 0}, 7, 40000, 0}) +
                        packet_sample(1, protocol::eager_bind, Envelope{{}, 1, 3}) +
                        packet_sample(2, protocol::eager_short(0), 4)},
        {"plan", as_text(choice.plan())},
        {"pmi", "cmd=response_to_init rc=0\ncmd=my_kvsname kvsname=k\ncmd=get value=(vector,(0,2,2))\n"
                "cmd=appnum appnum=0\ncmd=universe_size size=5\ncmd=barrier_out\ncmd=get value=" +
                    rpc::to_versioned_hex(encode(1)) + ".\ncmd=finalize_ack\n"},
        {"port", dpm::PortName{1, {2, 3, 4, 5}, 6, {*IpAddress::parse("10.0.0.1")}}.text()},
        {"record", as_text(encode(choice.job().nodes[0]))},
        {"report", diagnose::explain_json(choice)},
        {"selectors", "ib*,mlx5_0:1,10.2.0.0/16,^eno1 ports=1-9 deny=tcp\nFI_PROVIDER=^psm3\nMOOR_PORTS=5-7"},
    };
    return samples.at(target);
}

} // namespace moor::fuzz
