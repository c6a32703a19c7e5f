import subprocess
import sys
import unittest

import billsplit
from bills import THREE


class Totals(unittest.TestCase):
    def test_many_totals(self):
        for total in (99, 100, 101):
            with self.subTest(total=total):
                print("trying", total)
                self.assertEqual(sum(billsplit.split(total, THREE).values()), total)

    def test_the_command(self):
        printed = subprocess.check_output([sys.executable, "-m", "billsplit", "3.00", "a", "b"], text=True)
        self.assertIn("1.50", printed)

    @unittest.skipUnless(sys.platform == "win32", "Windows only")
    def test_the_console(self):
        self.fail()


if __name__ == "__main__":
    unittest.main()
