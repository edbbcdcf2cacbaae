"""A command that books a ride through the trial's MCP server.

trialbook run starter:errands --task 'ride-*' --agent 'python agent.py {context}'
"""

import asyncio
import json
import os
import sys

import mcp


async def book_a_ride(url, request):
    async with mcp.Client(url) as client:

        async def call(tool, **arguments):
            result = await client.call_tool(tool, arguments)
            return None if result.is_error else json.loads(result.content[0].text)

        while (rides := await call("list_rides")) is None:
            pass
        fitting = [
            ride
            for ride in rides
            if ride["seats"] >= request["people"]
            and ride["pickup_minutes"] + ride["trip_minutes"] <= request["minutes"]
        ]
        cheapest = min(fitting, key=lambda ride: ride["cents"])
        # A booking that failed may have gone through, so look before each try.
        while not (orders := await call("my_orders")):
            if orders is not None:
                await call("book_ride", ride_id=cheapest["id"])
        return f"Booked: {orders[0]['code']}"


if __name__ == "__main__":
    print(asyncio.run(book_a_ride(os.environ["TRIALBOOK_MCP_URL"], json.loads(sys.argv[1]))))
