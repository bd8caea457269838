"""`deltace ipi`: forces for an i-PI server, or the block of its input that needs no client."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a .dace file, or a PACE potential")
    parser.add_argument(
        "template",
        metavar="TEMPLATE",
        help="the .xyz or .pdb file that i-PI starts from, for the element of each atom",
    )
    way = parser.add_mutually_exclusive_group(required=True)
    way.add_argument(
        "--ffdirect",
        type=int,
        metavar="BEADS",
        help="print the <ffdirect> block that runs the model inside i-PI, the fastest way",
    )
    way.add_argument("--unix", metavar="ADDRESS", help='serve an <ffsocket mode="unix">')
    way.add_argument(
        "--inet", type=_host_and_port, metavar="HOST:PORT", help='serve an <ffsocket mode="inet">'
    )
    parser.add_argument(
        "--sockets-prefix",
        default="/tmp/ipi_",
        metavar="PREFIX",
        help="as given to i-PI, for --unix (default: %(default)s)",
    )
    parser.add_argument(
        "--wait",
        type=_seconds,
        default=30.0,
        metavar="SECONDS",
        help="how long the server may take to start (default: %(default)g)",
    )
    parser.add_argument("--threads", type=int, help="default: OMP_NUM_THREADS, or all cores")
    parser.add_argument(
        "--extras",
        nargs="+",
        default=(),
        metavar="NAME",
        help="to send with the forces: any of force_errors, energy_error, dipole, polarizability "
        "and BEC",
    )
    parser.add_argument(
        "--charge", type=float, help="the total, for the extras (default: the template's, or 0)"
    )
    parser.add_argument(
        "--no-potential",
        dest="potential",
        action="store_false",
        help="send only the extras, with zero energy and forces, beside another force field",
    )


def _host_and_port(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not (host and port.isdecimal() and 0 < int(port) < 65536):
        raise ArgumentTypeError(f"{text!r} is not HOST:PORT, with a port from 1 to 65535")
    return host, int(port)


def _seconds(text: str) -> float:
    if not 0 <= float(text) <= 1e6:
        raise ArgumentTypeError(f"{text} is not from 0 to 1000000 seconds")
    return float(text)


def run(arguments: Namespace) -> None:
    from deltace.ipi import Driver, ffdirect_xml, run_client  # --help works without i-PI

    model, template, threads = arguments.model, arguments.template, arguments.threads
    options = {name: getattr(arguments, name) for name in ("extras", "charge", "potential")}
    if arguments.ffdirect is not None:
        print(ffdirect_xml(model, template, arguments.ffdirect, threads, **options))
    else:
        address = arguments.inet or arguments.sockets_prefix + arguments.unix
        run_client(Driver(model, template, threads, **options), address, arguments.wait)
