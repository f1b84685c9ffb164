"""Did a run get the rates that it was meant to, and if not, why?"""
