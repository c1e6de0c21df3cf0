// The kernel's termios, which is not the C library's.
#include <asm/ioctls.h>
#include <asm/termbits.h>

#include "sentry/describe/definer.h"

namespace cordon::describe {
namespace {

void define_termios(Definer& define) {
  define.flags("input_modes", NAMED(IGNBRK, BRKINT, IGNPAR, PARMRK, INPCK, ISTRIP, INLCR, IGNCR,
                                    ICRNL, IUCLC, IXON, IXANY, IXOFF, IMAXBEL, IUTF8));
  define.flags("output_modes", NAMED(OPOST, OLCUC, ONLCR, OCRNL, ONOCR, ONLRET, XTABS));
  define.flags("control_modes",
               NAMED(B0, B9600, B38400, B115200, BOTHER, CS8, CSTOPB, CREAD, PARENB, HUPCL, CLOCAL),
               CBAUD);
  define.flags("local_modes", NAMED(ISIG, ICANON, ECHO, ECHOE, ECHOK, ECHONL, NOFLSH, TOSTOP,
                                    ECHOCTL, ECHOPRT, ECHOKE, FLUSHO, PENDIN, IEXTEN, EXTPROC));
  define.alias("control_characters:data[19]");
  define.structure("Termios",
                   "input:input_modes output:output_modes control:control_modes local:local_modes "
                   "discipline:u8 characters:control_characters");
  define.structure("Termios2", "base:Termios input_speed:u32 output_speed:u32");
  define.structure("WindowSize", "rows:u16 columns:u16 width:u16 height:u16");
  define.choice("terminal_queue", NAMED(TCIFLUSH, TCOFLUSH, TCIOFLUSH));
  define.choice("terminal_flow", NAMED(TCOOFF, TCOON, TCIOFF, TCION));
}

}  // namespace

void define_terminal_variants(Definer& define) {
  define_termios(define);
  const auto ioctl = [&](const std::string& argument, const Constants& requests) {
    define.variants("ioctl", "fd:tty request=% argument:" + argument, requests);
  };
  ioctl("i32 -argument", NAMED(TIOCNOTTY, TIOCEXCL, TIOCNXCL, TIOCSBRK, TIOCCBRK));
  ioctl("i32", NAMED(TIOCSCTTY, TCSBRK, TCSBRKP));
  ioctl("out(x16[9])", NAMED(TCGETA));
  ioctl("in(x16[9])", NAMED(TCSETA, TCSETAW, TCSETAF));
  ioctl("out(Termios)", NAMED(TCGETS, TIOCGLCKTRMIOS));
  ioctl("in(Termios)", NAMED(TCSETS, TCSETSW, TCSETSF, TIOCSLCKTRMIOS));
  ioctl("out(Termios2)", NAMED(TCGETS2));
  ioctl("in(Termios2)", NAMED(TCSETS2, TCSETSW2, TCSETSF2));
  ioctl("out(WindowSize)", NAMED(TIOCGWINSZ));
  ioctl("in(WindowSize)", NAMED(TIOCSWINSZ));
  ioctl("out(i32)", NAMED(TIOCGEXCL, TIOCGDEV, TIOCGETD, TIOCGPTN, TIOCGPTLCK, TIOCGPKT));
  ioctl("in(i32)", NAMED(TIOCSETD, TIOCSPTLCK, TIOCPKT));
  ioctl("out(pid)", NAMED(TIOCGPGRP, TIOCGSID));
  ioctl("in(pid)", NAMED(TIOCSPGRP));
  ioctl("in(u8)", NAMED(TIOCSTI));
  ioctl("terminal_queue", NAMED(TCFLSH));
  ioctl("terminal_flow", NAMED(TCXONC));
  ioctl("signal", NAMED(TIOCSIG));
  ioctl("open_flags result:tty", NAMED(TIOCGPTPEER));
}

}  // namespace cordon::describe
