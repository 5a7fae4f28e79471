import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from accel_doctor.engine.model import UsageError
from tests.machines import Machine
from tests.support.files import no_gpu, with_script

MASK = 'os.environ["CUDA_VISIBLE_DEVICES"]'
NET = (
    "class Net(nn.Module):\n"
    "    def __init__(self):\n"
    "        super().__init__()\n"
    "        self.fc = nn.Linear(2, 2)\n"
    "    def forward(self, x):\n"
    "        return self.fc(x)\n"
)
ORDINAL, LATE = "visibility.invalid-ordinal", "code.mask-set-late"
PRIMARY, MISMATCH = "code.dataparallel-primary", "code.device-mismatch"


def four():
    return Machine(*["A100"] * 4)


# fmt: off
FAULTY = [
    (f'{MASK} = "2,3"\nm.to("cuda:2")', ORDINAL, 3, 'm.to("cuda:0")'),
    (f'{MASK} = "2,3"\ntorch.cuda.set_device(3)', ORDINAL, 3, "torch.cuda.set_device(1)"),
    (f'{MASK} = "2,3"\nm = nn.DataParallel(m, device_ids=[2, 3])', ORDINAL, 3, "m = nn.DataParallel(m, device_ids=[0, 1])"),  # noqa: E501
    (f'G = 2\n{MASK} = str(G)\nd = torch.device(f"cuda:{{G}}")', ORDINAL, 4, 'd = torch.device("cuda:0")'),  # noqa: E501
    ('D = "cuda:4"\ndef main():\n    m.to(D)\nif __name__ == "__main__":\n    main()', ORDINAL, 2, 'D = "cuda:0"'),  # noqa: E501
    ("import torch.cuda as c\nc.set_device(4)", ORDINAL, 3, "c.set_device(0)"),
    ('from torch import device as dev\nd = dev("cuda", 5)', ORDINAL, 3, 'd = dev("cuda", 0)'),
    ('d = "cuda:%d" % 4 if torch.cuda.is_available() else "cpu"\ntorch.zeros(2, device=d)', ORDINAL, 2, 'd = "cuda:0" if'),  # noqa: E501
    ('class C:\n    device = "cuda:7"\nfor b in loader:\n    b.to(C.device)', ORDINAL, 3, 'device = "cuda:0"'),  # noqa: E501
    ('名 = "模型"; x.cuda(4)', ORDINAL, 2, '名 = "模型"; x.cuda(0)'),
    ('from os import environ\nenviron.setdefault("CUDA_VISIBLE_DEVICES", "3")\nx.cuda(3)', ORDINAL, 4, "x.cuda(0)"),  # noqa: E501
    (f'm = make().cuda()\n{MASK} = "1"', LATE, 3, "above line 2"),
    (f'def pick():\n    {MASK} = args.gpu\nd = torch.cuda.current_device()\npick()', LATE, 3, "above line 4"),  # noqa: E501
    ("m = make().cuda()\nm = nn.DataParallel(m, device_ids=[1, 2])", PRIMARY, 3, '[1, 2]).to("cuda:1")'),  # noqa: E501
    ('m = make()\nm = nn.DataParallel(m, [2, 3])\nm.to("cuda:0")\nm(x)', PRIMARY, 3, '.to("cuda:2")'),  # noqa: E501
    ('m = nn.DataParallel(make())\nm = m.to("cuda:1")', PRIMARY, 2, '.to("cuda:0")'),
    (NET + "m = nn.DataParallel(Net(), device_ids=[0, 1])\nm(x)", PRIMARY, 8, '.to("cuda:0")'),
    (NET + "m = Net().cuda()\nx = torch.randn(4, 2)\nx.cuda()\ny = m(x)", MISMATCH, 11, 'y = m(x.to("cuda:0"))'),  # noqa: E501
    ('m = nn.Sequential(nn.Linear(2, 2), nn.ReLU())\nm(torch.ones(2, device="cuda"))', MISMATCH, 3, 'm.to("cuda:0")('),  # noqa: E501
    ('a = torch.ones(2, device="cuda:0")\nb = torch.ones(2).cuda(1)\nc = a @ b', MISMATCH, 4, 'a @ b.to("cuda:0")'),  # noqa: E501
    (f'{MASK} = "6,7"', "visibility.hides-all", 2, '= "0,1"'),
]
CORRECT = [
    f'{MASK} = "2,3"\nm = nn.DataParallel(make().cuda(), device_ids=[0, 1])',
    f'n = torch.cuda.device_count()\ntorch.cuda.manual_seed(0)\nd = torch.device("cuda")\n{MASK} = "1"',  # noqa: E501
    f'def later():\n    x.cuda()\n{MASK} = "1"\nlater()',
    f'import subprocess\ntorch.cuda.is_available()\n{MASK} = "1"\nsubprocess.run(job)',
    f'if args.gpu:\n    x.cuda()\nelse:\n    {MASK} = ""',
    f'{MASK} = args.gpus\nx.to("cuda:5")',
    'if torch.cuda.device_count() > 4:\n    x.to("cuda:4")',
    'if torch.cuda.device_count() < 8:\n    raise SystemExit\nx.to("cuda:7")',
    'assert torch.cuda.device_count() >= 8\nx.to("cuda:7")',
    'try:\n    x.to("cuda:7")\nexcept RuntimeError:\n    pass',
    'd = "cuda:7"\nif args.device:\n    d = args.device\nx.to(d)',
    'd = "cuda:7"\nd = "cuda:0"\nx.to(d)\nprint("cuda:9")  # cuda:9',
    'def f(d="cuda:7"):\n    x.to(d)\nf("cuda:0")',
    'ids = [0, 7]\nids.pop()\nnn.DataParallel(make(), ids)',
    'big = torch.device("cuda:7")\nif args.big:\n    x.to(big)',
    'parser.add_argument("--device", default="cuda:7")\nx.to(parser.parse_args().device)',
    "torch.cuda.set_device(1)\nm = nn.DataParallel(make().cuda(), device_ids=[1, 2])",
    NET + "m = nn.DataParallel(Net(), device_ids=[1, 2])\nm.cuda(1)\nm(torch.ones(2, 2))",
    NET + "m = nn.DataParallel(Net(), device_ids=[3])\nm(x)",
    NET + "m = Net()\nif args.cuda:\n    m.cuda()\nm(torch.ones(2).cuda())",
    NET + "m = Net()\nprepare(m)\nm(torch.ones(2).cuda())",
    NET + "m = Net()\nfor part in [m]:\n    part.cuda()\nm(torch.ones(2).cuda())",
    NET + "m = Net()\nm.fc.cuda()\nm(torch.ones(2).cuda())",
    NET + "m = Net()\nm = m.to('cuda')\nm.fc(torch.ones(2).cuda())",
    NET + "m = Net().cuda()\nfor x, y in loader:\n    m(x)",
    NET.replace("fc(x)", "fc(x.cuda())") + "Net().cuda()(torch.ones(2))",
    'torch.set_default_device("cuda")\ntorch.ones(2).cuda() + torch.ones(2)',
    'with torch.device("cuda"):\n    a = torch.ones(2)\na + torch.ones(2).cuda()',
    'torch.ones(2).cuda() * torch.zeros(())\ntorch.load(f, **options)',
    'def f(torch):\n    torch.load(p)\nimport json as torch2\ntorch2.load(p)',
    "def a():\n    a(); a(); a()\na()",
]
# fmt: on


@pytest.mark.parametrize(("source", "id_", "line", "corrected"), FAULTY)
def test_a_fault_has_its_file_line_and_correction(source, id_, line, corrected):
    report = with_script(source, four()).diagnose()
    assert report.problems == [id_]
    assert report.finding(id_)["summary"].startswith(f"train.py:{line}: ")
    assert corrected in report.finding(id_)["fixes"][0]["description"]


@pytest.mark.parametrize("source", CORRECT)
def test_what_is_right_or_unknown_is_quiet(source):
    report = with_script(source, four()).diagnose()
    assert [id_ for id_ in report.ids if id_.startswith(("code.", "visibility."))] == []
    assert report.outcome(LATE) == "passed"


def test_the_shell_s_mask_counts_too():
    report = with_script('x.to("cuda:3")', four().mask("2,3", 2, 3)).diagnose()
    assert report.finding(ORDINAL)["fixes"][0]["description"].endswith('x.to("cuda:1")')


def test_a_guarded_script_is_right_without_a_gpu():
    source = (
        'd = torch.device("cuda:0" if torch.cuda.is_available() else "cpu")\n'
        "m = nn.DataParallel(nn.Linear(2, 2), device_ids=[0, 1]).to(d)\n"
        'if torch.cuda.is_available():\n    torch.load("m.pt")\n'
    )
    assert with_script(source, no_gpu()).diagnose().problems == []


def test_a_load_is_found_in_a_function_that_nothing_calls():
    report = with_script(
        'def resume(p):\n    return torch.load(\n        p,\n    )["m"]'
    ).diagnose()
    finding = report.finding("code.load-without-map-location")
    assert finding["severity"] == "info"
    assert finding["fixes"][0]["description"].endswith('torch.load(p, map_location="cpu")["m"]')


def notebook(*cells):
    listed = [{"cell_type": "code", "source": cell.splitlines(keepends=True)} for cell in cells]
    return json.dumps({"cells": [{"cell_type": "markdown", "source": "cuda:9 ("}, *listed]})


def test_a_notebook_with_magics_is_placed_by_cell():
    source = notebook(
        "!pip install \\\n  torch\n%env CUDA_VISIBLE_DEVICES=3\nfiles = !ls",
        "%%bash\nnot python (",
        "%%time\nimport torch\nx.cuda(3)",
    )
    report = with_script(source, four(), "a.ipynb").diagnose()
    assert report.finding(ORDINAL)["summary"].startswith("a.ipynb, cell 4, line 3: ")


@pytest.mark.parametrize(
    ("source", "name", "message"),
    [
        ("x = 1\ndef f(:", "a.py", "line 3: syntax error"),
        (notebook("x = 1", "y = 2\nif"), "a.ipynb", "cell 3, line 2: syntax error"),
        ('{"cells": [', "a.ipynb", "broken JSON"),
        ("\0", "a.py", "binary"),
        (notebook("x = 1\ny = 2\0"), "a.ipynb", "cell 2, line 2: .* NUL"),
        (notebook("x.cuda(9)").replace('"code"', '"Code"'), "a.ipynb", "cell 2: unknown cell_type"),
    ],
)
def test_an_unreadable_script_is_refused(source, name, message):
    with pytest.raises(UsageError, match=message):
        with_script(source, name=name)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.sampled_from([case[0] for case in FAULTY] + CORRECT), max_size=6))
def test_any_mix_of_scripts_is_followed_to_its_end(parts):
    assert with_script("\n".join(parts)).captures["script"]["complete"]


START = "import torch\nm = torch.nn.Linear(2, 2)\nx = torch.ones(2).cuda()"


@pytest.mark.parametrize(
    ("cell", "moves"),
    [
        ("%time m = m.cuda()", True),
        ("time m = m.cuda()", True),
        ("m = %time m.cuda()", True),
        ("%%time\nm = m.cuda()", True),
        ("%time m = \\\n  m.cuda()", True),
        ("In [1]: m = m.cuda()", True),
        ("files: list = !ls\nm = m.cuda()", True),
        ("%%capture\n%%time\nm = m.cuda()", True),
        ("%%time\n%%writefile notes.txt\nno Python here", False),
        ("%prun -q -s cumulative m = m.cuda()", True),
        ("%time for n in range(2): m = m.cuda()", True),
        ("%timeit -n 1 -r1 m.cuda()", True),
        ("%%timeit\nm.cuda()", True),
        (">>> m = m.cuda()", True),
        ("mkdir out", False),
        ("cp -r a b", False),
        ("cd ..", False),
        ("!ls\ns = ('%d'\n     % 3)", False),
        ("!ls\ns = 7 \\\n% 3", False),
        ("!ls\nsame = (1\n  != 2)", False),
        ("!echo it's (\ns = '''\n%time m = m.cuda()\n'''", False),
        ("!pip install a \\\n  b\nfiles.all = !ls\ntorch.nn??", False),
    ],
)
def test_a_cell_is_read_as_ipython_does(cell, moves):
    report = with_script(notebook(START, cell, "m(x)"), name="a.ipynb").diagnose()
    assert report.problems == ([] if moves else ["code.device-mismatch"])


def test_a_fault_inside_a_magic_gets_its_corrected_line():
    report = with_script(notebook(START, "%time y = x.to('cuda:5')"), name="a.ipynb").diagnose()
    assert 'to: y = x.to("cuda:0")' in report["findings"][0]["fixes"][0]["description"]


def test_a_script_on_a_login_node_is_meant_for_other_machines():
    login_node = Machine().without_gpu().set("host", scheduler="Slurm")
    assert with_script("torch.load('a.pt').to('cuda:1')", login_node).diagnose().problems == []
