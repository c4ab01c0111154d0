#include "comm/async_messages.hpp"

namespace moor::comm {

struct AsyncMessages::Letter : engine::Transfer {
    AsyncMessages* mail = nullptr;
    Ref<const datatype::Layout> layout;
    std::vector<std::byte> copy;
    Then then;
};

AsyncMessages::Letter& AsyncMessages::new_letter(const datatype::Buffer& buffer, Then then)
{
    auto* letter = new Letter;
    letter->is_internal = true;
    letter->mail = this;
    letter->layout = buffer.layout;
    letter->then = std::move(then);
    letter->on_done = [](engine::Request& request) {
        const std::unique_ptr<Letter> done(static_cast<Letter*>(&request));
        done->mail->under_way_--;
        if (done->then) {
            done->then(done->status.size);
        }
    };
    under_way_++;
    return *letter;
}

void AsyncMessages::send_copy(Rank to, int tag, std::span<const std::byte> bytes)
{
    const engine::Envelope label = envelope(team_.rank(), tag);
    if (engine().try_send(team_.peer(to), label, datatype::plain_bytes(bytes.data(), std::ssize(bytes)))) {
        return;
    }
    copies_++;
    Letter& letter = new_letter({}, [this](Bytes) { copies_--; });
    letter.copy.assign(bytes.begin(), bytes.end());
    engine().start_send(letter, team_.peer(to), label,
                        datatype::plain_bytes(letter.copy.data(), std::ssize(bytes)));
}

void AsyncMessages::tell(const std::vector<Rank>& ranks, int tag)
{
    long waiting = 0;
    for (const Rank to : ranks) {
        if (!engine().try_send(team_.peer(to), envelope(team_.rank(), tag), {})) {
            waiting++;
            send(to, tag, {}, [&waiting](Bytes) { waiting--; });
        }
    }
    engine().wait_until([&] { return waiting == 0; });
}

void AsyncMessages::send(Rank to, int tag, const datatype::Buffer& buffer, Then then)
{
    engine().start_send(new_letter(buffer, std::move(then)), team_.peer(to), envelope(team_.rank(), tag),
                        buffer);
}

void AsyncMessages::receive(Rank from, int tag, const datatype::Buffer& buffer, Then then)
{
    engine().start_receive(new_letter(buffer, std::move(then)), envelope(from, tag), buffer);
}

bool AsyncMessages::try_access(Rank target, const link::RmaOp& access, Then then)
{
    Letter& letter = new_letter({}, std::move(then));
    if (engine().try_rma(letter, team_.peer(target), access)) {
        return true;
    }
    under_way_--;
    delete &letter;
    return false;
}

} // namespace moor::comm
