import runpy
import subprocess
from types import SimpleNamespace

import pytest

from support.paths import ROOT

tool = SimpleNamespace(**runpy.run_path(str(ROOT / "tools/machine_code.py")))

SOURCE = """
namespace demo {
template <int N>
__global__ void nest(const float* x, float* y, int rows, int columns) {
  __shared__ float tile[N];
#pragma unroll 1
  for (int i = 0; i < rows; ++i) {
    tile[threadIdx.x] = x[i];
    __syncthreads();
    float sum = 0;
#pragma unroll 1
    for (int j = 0; j < columns; ++j) sum += tile[j] * tile[j];
    y[i] = sum;
  }
}
template __global__ void nest<128>(const float*, float*, int, int);
}
"""

# cuobjdump's listing of SOURCE as nvcc 13.0 compiles it, less the encodings and the padding.
LISTING = """
Resource usage:
Common:
GLOBAL:0
Function _ZN4demo4nestILi128EEEvPKfPfii:
REG:12 STACK:0 SHARED:1536 LOCAL:0 CONSTANT[0]:552 TEXTURE:0 SURFACE:0 SAMPLER:0
code for sm_90
.target sm_90
Function : _ZN4demo4nestILi128EEEvPKfPfii
.headerflags @"EF_CUDA_SM90 EF_CUDA_VIRTUAL_SM(EF_CUDA_SM90)"
/*0000*/ LDC R1, c[0x0][0x28] ;
/*0010*/ LDC R0, c[0x0][0x220] ;
/*0020*/ ISETP.GE.AND P0, PT, R0, 0x1, PT ;
/*0030*/ @!P0 EXIT ;
/*0040*/ S2R R0, SR_TID.X ;
/*0050*/ S2UR UR5, SR_CgaCtaId ;
/*0060*/ UMOV UR4, 0x400 ;
/*0070*/ IMAD.MOV.U32 R7, RZ, RZ, RZ ;
/*0080*/ ULDC.64 UR8, c[0x0][0x208] ;
/*0090*/ ULEA UR5, UR5, UR4, 0x18 ;
/*00a0*/ LEA R0, R0, UR5, 0x2 ;
/*00b0*/ LDC.64 R2, c[0x0][0x210] ;
/*00c0*/ LDC R6, c[0x0][0x224] ;
/*00d0*/ LDC.64 R4, c[0x0][0x218] ;
/*00e0*/ IMAD.WIDE R2, R7, 0x4, R2 ;
/*00f0*/ LDG.E R3, desc[UR8][R2.64] ;
/*0100*/ SHF.R.S32.HI R8, RZ, 0x1f, R7 ;
/*0110*/ IMAD.MOV.U32 R9, RZ, RZ, RZ ;
/*0120*/ ISETP.GE.AND P0, PT, R6, 0x1, PT ;
/*0130*/ LEA R4, P1, R7, R4, 0x2 ;
/*0140*/ LEA.HI.X R5, R7, R5, R8, 0x2, P1 ;
/*0150*/ STS [R0], R3 ;
/*0160*/ BAR.SYNC.DEFER_BLOCKING 0x0 ;
/*0170*/ @!P0 BRA 0x210 ;
/*0180*/ IMAD.MOV.U32 R9, RZ, RZ, RZ ;
/*0190*/ UMOV UR4, URZ ;
/*01a0*/ UMOV UR6, UR5 ;
/*01b0*/ LDS R2, [UR6] ;
/*01c0*/ UIADD3 UR4, UR4, 0x1, URZ ;
/*01d0*/ UIADD3 UR6, UR6, 0x4, URZ ;
/*01e0*/ ISETP.LE.AND P0, PT, R6, UR4, PT ;
/*01f0*/ FFMA R9, R2, R2, R9 ;
/*0200*/ @!P0 BRA 0x1b0 ;
/*0210*/ VIADD R7, R7, 0x1 ;
/*0220*/ ULDC UR4, c[0x0][0x220] ;
/*0230*/ STG.E desc[UR8][R4.64], R9 ;
/*0240*/ ISETP.GE.AND P0, PT, R7, UR4, PT ;
/*0250*/ @!P0 BRA 0xb0 ;
/*0260*/ EXIT ;
/*0270*/ BRA 0x270;
/*0280*/ NOP;
"""

# Of SOURCE's outer and inner loops, from the tensor instructions to the calls.
KINDS = [[0, 0, 0, 1, 0, 2, 0, 1, 0], [0, 1, 0, 0, 1, 0, 0, 0, 0]]


def cells(table):
    return [[cell.strip() for cell in row.split("|")[1:-1]] for row in table.splitlines()[2:]]


def test_the_table_of_a_known_listing():
    (kernel,) = tool.parse(LISTING)
    whole, *loops = cells(tool.table([("nest", kernel)]))
    assert whole[:7] == ["`nest`", "12", "512", "0", "16", "64", "40"]
    assert [(row[0], row[6]) for row in loops] == [
        ("· loop at 0xb0", "21"),
        ("· · loop at 0x1b0", "6"),
    ]
    assert [list(map(int, row[7:])) for row in loops] == KINDS


def test_the_stack_is_local_memory():
    (kernel,) = tool.parse(LISTING.replace("STACK:0", "STACK:160"))
    assert kernel.local_bytes == 160


@pytest.mark.parametrize(
    ("program", "loops"),
    [
        # Two loops in a row.
        ("MOV; @P0 BRA 0x0; MOV; @P0 BRA 0x20; EXIT", [(0, [0, 1]), (0, [2, 3])]),
        # A rare path after the end: from outside a loop, and from inside one.
        ("@P0 BRA 0x30; MOV; EXIT; MOV; BRA 0x10", []),
        ("@P0 BRA 0x30; @P1 BRA 0x0; EXIT; MOV; BRA 0x10", [(0, [0, 1, 3, 4])]),
        # The detour of a warp that has diverged.
        ("BRA.DIV UR4, 0x30; @P1 BRA 0x0; EXIT; SHFL; BRA 0x10", [(0, [0, 1])]),
        # A loop that is entered in its middle.
        ("BRA 0x20; MOV; MOV; BRA.U UP0, 0x10; EXIT", [(0, [1, 2, 3])]),
        # A loop that calls a routine with a loop of its own.
        (
            "CALL.REL.NOINC 0x30; @P0 BRA 0x0; EXIT; MOV; @P0 BRA 0x30; RET.REL.NODEC R2 0x0",
            [(0, [0, 1]), (0, [3, 4])],
        ),
        # A switch in a loop.
        ("MOV; BRX R2 -0x20; BRA 0x40; MOV; @P0 BRA 0x0; EXIT; BRA 0x60", [(0, [0, 1, 2, 3, 4])]),
    ],
)
def test_loops_follow_the_flow_of_control(program, loops):
    code = {16 * line: text for line, text in enumerate(program.split("; "))}
    found = tool.find_loops(code)
    assert [(loop.depth, sorted(each // 16 for each in loop.own)) for loop in found] == loops


@pytest.mark.parametrize(
    ("kinds", "instructions"),
    [
        (["Tensor"], ["HMMA.1688.F32.TF32 R4, R8, R2, R4", "IMMA.16832.U8.S8 R4, R8, R2, RZ"]),
        (["Float"], ["@!P0 DFMA R2, R4, R6, R2", "HFMA2.MMA R0, R1, R2, R3", "MUFU.RCP R0, R1"]),
        (["Converts"], ["F2F.F64.F32 R2, R0", "I2FP.F32.S32 R0, R1"]),
        (["Global loads"], ["LDG.E.128 R4, [R2.64]", "LDGSTS.E [R0], [R2.64]"]),
        (["Shared loads"], ["LDS.64 R2, [R0]", "LDSM.16.M88.4 R4, [R0]"]),
        (["Local accesses"], ["STL [R1], R0", "LDL R0, [R1]"]),
        ([], ["HFMA2.MMA R0, -RZ, RZ, 0, 0", "@!PT LDS RZ, [RZ]", "LDGDEPBAR", "REDUX UR4, R0"]),
    ],
)
def test_kinds_of_instruction(kinds, instructions):
    counts = {kind: count for kind, count in tool.count(instructions).items() if count}
    assert counts == dict.fromkeys(["Instructions", *kinds], len(instructions))


# As cudaOccMaxActiveBlocksPerMultiprocessor gives them.
@pytest.mark.parametrize(
    ("arch", "registers", "shared_bytes", "blocks"),
    [
        (90, 32, 0, 16),
        (90, 33, 0, 12),
        (90, 128, 0, 4),
        (90, 129, 0, 3),
        (90, 255, 0, 2),
        (90, 32, 45568, 5),
        (90, 32, 45569, 4),
        (80, 32, 32768, 4),
        (86, 16, 0, 12),
        (120, 32, 25088, 3),
    ],
)
def test_occupancy(arch, registers, shared_bytes, blocks):
    assert tool.blocks_per_sm(arch, registers, shared_bytes) == blocks


@pytest.mark.skipif(
    not all(map(tool.find_program, ["nvcc", "cuobjdump", "nvdisasm"])),
    reason="needs nvcc and the disassembler",
)
def test_the_command_on_a_compiled_kernel(tmp_path, capsys):
    source, cubin = tmp_path / "nest.cu", str(tmp_path / "nest.cubin")
    source.write_text(SOURCE)
    nvcc = tool.find_program("nvcc")
    subprocess.run([nvcc, "-cubin", "-arch=sm_80", source, "-o", cubin], check=True)
    tool.main([cubin, "--kernels", "^nest"])
    whole, *loops = cells(capsys.readouterr().out)
    assert (whole[0], whole[2]) == ("`nest<128>`", "512")
    assert [list(map(int, row[7:])) for row in loops] == KINDS
    with pytest.raises(SystemExit, match="No kernel's name matches"):
        tool.main([cubin, "--kernels", "absent"])
    with pytest.raises(SystemExit, match="not a regular expression"):
        tool.main([cubin, "--kernels", "nest("])
